/* malloc and inuse, from probes on the native allocator. */
#include "capture/events/allocator_sites.h"
#include "capture/kernel/skeleton.h"
#include "include/allocator.h"

static const struct source_program programs[] = {
    {"on_allocating_task_free", ALLOCATOR_EVENTS, PROGRAM_STAYS,
     .without = FEATURE_BIT(FEATURE_TASK_STORAGE)},
    {"on_allocator_point", ALLOCATOR_EVENTS, .traits = PROGRAM_WALKS},
    {"on_allocator_call", ALLOCATOR_EVENTS, .traits = PROGRAM_WALKS},
    {"on_trial_point", .events = ALLOCATOR_EVENTS},
    {"on_trial_call", .events = ALLOCATOR_EVENTS},
    {0},
};

static const struct source_budget budgets[] = {
    {BUDGET_MALLOC, ALLOCATOR_EVENTS, .of_agent = {.per_second = 200, .burst = 4000},
     .of_record = {.per_second = 3000, .burst = 20000}},
    {0},
};

static bool configure(const struct source_setup *setup, GError **error G_GNUC_UNUSED)
{
    struct bpf_map *threads = setup->skeleton->maps.allocating_threads;
    if (bpf_map__type(threads) == BPF_MAP_TYPE_HASH)
        bpf_map__set_max_entries(threads, setup->limits->in_flight);
    if (event_set_has(setup->event_set, EVENT_INUSE))
        bpf_map__set_max_entries(setup->skeleton->maps.live_blocks, setup->limits->live_blocks);
    return true;
}

const struct event_source malloc_source = {
    .programs = programs,
    .budgets = budgets,
    .configure = configure,
    .find_sites = allocator_find_sites,
};
