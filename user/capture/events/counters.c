/* The hardware counters. No software clock ever stands in for a missing one. */
#include <sched.h>

#include "capture/kernel/perf_event.h"
#include "capture/load/event_source.h"

#define COUNTER(code, counter)                                                                               \
    {                                                                                                        \
        code, "on_counter_overflow", .cookie = (code), .type = PERF_TYPE_HARDWARE, .config = (counter),      \
                                     .rate = TRIGGER_AT_FREQUENCY                                            \
    }

static const struct source_program programs[] = {
    {"on_counter_overflow", COUNTER_EVENTS, .traits = PROGRAM_WALKS},
    {0},
};

static const struct perf_trigger triggers[] = {
    COUNTER(EVENT_LLC_MISSES, PERF_COUNT_HW_CACHE_MISSES),
    COUNTER(EVENT_STALLS, PERF_COUNT_HW_STALLED_CYCLES_BACKEND),
    COUNTER(EVENT_CYCLES, PERF_COUNT_HW_CPU_CYCLES),
    COUNTER(EVENT_INSTRUCTIONS, PERF_COUNT_HW_INSTRUCTIONS),
    {0},
};

static bool resolve(struct chosen_event *event, enum event_code code,
                    const struct machine *machine G_GNUC_UNUSED, GError **error)
{
    const struct perf_trigger *trigger = triggers;
    while (trigger->event != code)
        trigger++;
    AUTO_FD counter = perf_event_open_counter(trigger->config, (unsigned)MAX(sched_getcpu(), 0), 1, 0);
    if (counter < 0 && (errno == ENOENT || errno == EOPNOTSUPP || errno == EINVAL || errno == ENODEV))
        return fail(error, "this machine has no hardware counter for %s; virtual machines often have none",
                    event->name);
    return counter >= 0 || fail_errno(error, "cannot open the hardware counter for %s", event->name);
}

const struct event_source counters_source = {
    .programs = programs, .triggers = triggers, .interrupts = true, .resolve = resolve};
