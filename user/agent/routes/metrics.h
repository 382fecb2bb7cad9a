/* What the agent tells of itself, in Prometheus's text format. Safe from any thread. */
#pragma once

#include "agent/settings.h"
#include "capture/load/memory_budget.h"

struct metrics;

/* `events` is NULL-terminated. */
struct metrics *metrics_create(const struct agent_settings *settings, const char *const *events);
void metrics_destroy(struct metrics *metrics);

void metrics_note_window(struct metrics *metrics, const struct profile *window);
void metrics_note_write(struct metrics *metrics, bool stored);
/* Returns how many have been dropped so far. */
int64_t metrics_note_dropped_window(struct metrics *metrics);
/* The share of the machine that recording took in the last review period, and the BPF programs' time in it.
 */
void metrics_note_cost(struct metrics *metrics, double share, int64_t bpf_ns);
/* These events take one stack in `thinning`, for one part of the time in `parts`. */
void metrics_note_restraint(struct metrics *metrics, const char *const *events, unsigned thinning,
                            unsigned parts);

/* What is read when it is asked for. */
struct metrics_readings {
    int64_t store_bytes;
    struct store_mishaps store_mishaps;
    struct store_merges store_merges;
    const struct memory_budget *memory;
    int64_t request_cpu_ns;
};
void metrics_append(struct metrics *metrics, const struct metrics_readings *readings, GString *out);
