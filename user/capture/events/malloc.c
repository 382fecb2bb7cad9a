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

/* In a program with C, Go's runtime maps its heap through the C library. Its own samples have what is there.
 */
static bool is_go_heap(const struct count_key *key, const struct profile *profile, const GArray *frames)
{
    for (guint i = 0; key->event == EVENT_INUSE && i < frames->len; i++) {
        const struct frame *frame = profile_frame(profile, g_array_index(frames, frame_id, i));
        if (frame->runtime == RUNTIME_GO &&
            strcmp(profile_string(profile, frame->name), "runtime.callCgoMmap") == 0)
            return true;
    }
    return false;
}

const struct event_source malloc_source = {
    .programs = programs,
    .budgets = budgets,
    .configure = configure,
    .is_counted_elsewhere = is_go_heap,
    .find_sites = allocator_find_sites,
};
