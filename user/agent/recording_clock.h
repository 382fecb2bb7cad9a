/* The CPU time of the agent's threads and helper processes, but for those that push, answer requests or watch
 * pods. Sampling less would not make those any cheaper, and no client or server must be able to thin the
 * recording. */
#pragma once

#include <stdint.h>

struct recording_clock;

struct recording_clock *recording_clock_create(void);
void recording_clock_destroy(struct recording_clock *clock);

/* Since the last call. Helper processes count even if they have ended. No thread that records ends. */
int64_t recording_clock_take_ns(struct recording_clock *clock);
