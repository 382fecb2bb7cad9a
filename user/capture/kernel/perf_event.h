/* The perf events that run BPF programs: the timer, page faults and the hardware counters. */
#pragma once

#include <linux/perf_event.h>
#include <stdint.h>

#include "base/error.h"

/* Counts every task on one CPU. -1 with errno on failure. */
int perf_event_open_cpu(struct perf_event_attr *attributes, unsigned cpu);

/* Each of those below holds its `cookie`, for a kernel whose attachments have none: see bpf/kernel/cookies.h.
 */

/* Opens a hardware counter, disabled, that overflows about that often. Nothing stands in for a missing one.
 */
int perf_event_open_counter(enum perf_hw_id id, unsigned cpu, unsigned frequency_hz, uint64_t cookie);
/* Opens a software event, disabled, that fires once in each period. */
int perf_event_open_software(enum perf_sw_ids id, unsigned cpu, uint64_t period, uint64_t cookie);
/* Opens a uprobe, disabled, that fires in one process. */
int perf_event_open_uprobe(const char *path, uint64_t file_offset, bool at_return, pid_t pid,
                           uint64_t cookie);
