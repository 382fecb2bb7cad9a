/* cpu, from a timer on each CPU. */
#include "capture/load/event_source.h"

static const struct source_program programs[] = {
    {"on_cpu_tick", EVENT_BIT(EVENT_CPU), .traits = PROGRAM_WALKS},
    {0},
};

static const struct perf_trigger triggers[] = {
    {EVENT_CPU, "on_cpu_tick", .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CPU_CLOCK,
     .rate = TRIGGER_AT_TIMER_PERIOD},
    {0},
};

const struct event_source cpu_source = {.programs = programs, .triggers = triggers, .interrupts = true};
