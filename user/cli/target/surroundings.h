/* What the kernel's counters say of a recording's time, and no event does: whether other processes had the
 * CPUs, whether a CPU limit was reached, and whether memory stayed resident. They become facts for `explain`.
 */
#pragma once

#include "capture/capture.h"

struct surroundings;

/* Both must outlive it. */
struct surroundings *surroundings_start(const struct capture_target *target, const char *const *events);
void surroundings_destroy(struct surroundings *surroundings);
DEFINE_AUTO(surroundings, surroundings_destroy)

/* At the end of the recording, before a command is ended. */
void surroundings_stop(struct surroundings *surroundings);
/* Leaves out what could not be read. */
void surroundings_add_facts(const struct surroundings *surroundings, struct profile *profile);
