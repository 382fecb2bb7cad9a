/* The ceiling on the agent's own cost: measures it for each circuit, BPF programs included, and restrains
 * capture as the policy decides. For the recording thread. */
#pragma once

#include "agent/routes/metrics.h"
#include "agent/time_slices.h"

struct cpu_limit;

struct cpu_limit *cpu_limit_create(const struct agent_settings *settings, struct switchboard *switchboard,
                                   struct time_slices *slices, struct metrics *metrics);
void cpu_limit_destroy(struct cpu_limit *cpu_limit);

/* When cpu_limit_tick has something to do next, on the monotonic clock. */
int64_t cpu_limit_deadline_ns(const struct cpu_limit *cpu_limit);

/* Measures. True when a restraint is to change and the window's end is too far off to wait for. */
bool cpu_limit_tick(struct cpu_limit *cpu_limit, int64_t now_ns, int64_t window_end_ns);

/* Call between two windows, so that each has one restraint. Carries out any change. */
void cpu_limit_apply(struct cpu_limit *cpu_limit, const struct profile *ended_window);
