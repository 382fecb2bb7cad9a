/* The perf events that run BPF programs: the timer, page faults and the hardware counters. */
#pragma once

#include <linux/perf_event.h>
#include <stdint.h>

#include "base/error.h"

/* Counts every task on one CPU. -1 with errno on failure. */
int perf_event_open_cpu(struct perf_event_attr *attributes, unsigned cpu);

/* Opens a hardware counter, disabled, that overflows about that often. Nothing stands in for a missing one.
 */
int perf_event_open_counter(enum perf_hw_id id, unsigned cpu, unsigned frequency_hz);
/* Opens a software event, disabled, that fires once in each period. */
int perf_event_open_software(enum perf_sw_ids id, unsigned cpu, uint64_t period);
