/* The ceiling on the agent's own cost: measures it, BPF programs included, and restrains capture as the
 * governor decides. For the recording thread. */
#pragma once

#include "agent/routes/metrics.h"

#include "capture/capture.h"

struct ceiling;

/* What requests and pushes cost is left out: thinner sampling would not lower it. */
struct ceiling *ceiling_create(const struct agent_settings *settings, struct capture *capture,
                               struct metrics *metrics);
void ceiling_destroy(struct ceiling *ceiling);

/* When ceiling_tick has something to do next, on the monotonic clock. */
int64_t ceiling_deadline_ns(const struct ceiling *ceiling);

/* Measures. True when the restraint is to change: end the window, so that each has one set of events. */
bool ceiling_tick(struct ceiling *ceiling, int64_t now_ns);

/* Call at the end of each window, which tells what is most frequent. Carries out any change. */
void ceiling_apply(struct ceiling *ceiling, const struct profile *ended_window);

/* The events that are shed; NULL-terminated. */
const char *const *ceiling_shed_events(const struct ceiling *ceiling);
