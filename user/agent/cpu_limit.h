/* The ceiling on the agent's own cost: measures it, BPF programs included, and restrains capture as the
 * policy decides. For the recording thread. */
#pragma once

#include "agent/routes/metrics.h"

#include "capture/capture.h"

struct cpu_limit;

/* What requests and pushes cost is left out: thinner sampling would not lower it. */
struct cpu_limit *cpu_limit_create(const struct agent_settings *settings, struct capture *capture,
                                   struct metrics *metrics);
void cpu_limit_destroy(struct cpu_limit *cpu_limit);

/* When cpu_limit_tick has something to do next, on the monotonic clock. */
int64_t cpu_limit_deadline_ns(const struct cpu_limit *cpu_limit);

/* Measures. True when the restraint is to change: end the window, so that each has one set of events. */
bool cpu_limit_tick(struct cpu_limit *cpu_limit, int64_t now_ns);

/* Call at the end of each window, which tells what is most frequent. Carries out any change. */
void cpu_limit_apply(struct cpu_limit *cpu_limit, const struct profile *ended_window);

/* The events that are shed; NULL-terminated. */
const char *const *cpu_limit_shed_events(const struct cpu_limit *cpu_limit);
