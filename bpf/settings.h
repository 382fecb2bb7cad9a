/* The variables that the loader shares with all programs. */
#pragma once

#include "bpf/kernel/atomics.h"
#include "bpf/kernel/functions.h"
#include "bpf/kernel/tasks.h"
#include "include/capture_types.h"

const volatile struct settings settings;
volatile struct controls controls;
struct gauges gauges;

/* The first half is known at load, so code for an event that was not asked for is never verified or run. */
static __always_inline bool counts_any(__u64 events)
{
    return (settings.events & events) && (controls.events & events);
}

static __always_inline bool counts(enum event_code event)
{
    return counts_any(EVENT_BIT(event));
}
