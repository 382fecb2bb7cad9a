/* alloc, pause and heap. A runtime says where their probes go, and gives readings where there are none. */
#include "capture/kernel/skeleton.h"
#include "capture/load/event_source.h"
#include "runtime/runtimes.h"

#define ALLOC EVENT_BIT(EVENT_ALLOC)
#define PAUSE EVENT_BIT(EVENT_PAUSE)

static void add_site(const char *program, uint64_t file_offset, uint16_t value, void *sites)
{
    g_array_append_vals(sites, &(struct probe_site){program, file_offset, value}, 1);
}

static void find_sites(struct object_file *object, uint64_t events, GArray *sites)
{
    runtimes_find_probes(object, events, add_site, sites);
}

static bool configure(const struct source_setup *setup, GError **error G_GNUC_UNUSED)
{
    struct capture_bpf *skeleton = setup->skeleton;
    uint64_t probed = event_sources_probed(setup->event_set->codes, setup->options);
    uint32_t processes = setup->limits->in_flight / 2;
    setup->settings->probes_pauses = (probed & PAUSE) != 0;
    bpf_map__set_max_entries(skeleton->maps.read_processes, processes);
    bpf_map__set_max_entries(skeleton->maps.jvm_places, probed & READ_EVENTS ? processes : 1);
    bpf_map__set_max_entries(skeleton->maps.pauses_under_way, probed & PAUSE ? processes : 1);
    bpf_map__set_max_entries(skeleton->maps.tlab_owners, probed & ALLOC ? setup->limits->targets : 1);
    return true;
}

static const struct source_program alloc_programs[] = {
    {"on_new_tlab", ALLOC, .traits = PROGRAM_WALKS},
    {"on_allocation_outside_tlab", ALLOC, .traits = PROGRAM_WALKS},
    {"on_java_thread_exit", .events = ALLOC},
    {0},
};

static const struct source_budget alloc_budgets[] = {
    {BUDGET_ALLOC, ALLOC, .of_agent = AGENT_ALLOWANCE, .of_record = {.per_second = 100, .burst = 2000}},
    {0},
};

static uint64_t account_for_all_classes(const struct count_key *key G_GNUC_UNUSED)
{
    return 0;
}

/* The runtime's way from the allocating method to the probe says only that this object was the one chosen. */
static void trim_allocator(const struct profile *profile, GArray *frames)
{
    /* Go's own samples end at the caller. */
    if (frames->len &&
        profile_frame(profile, g_array_index(frames, frame_id, frames->len - 1))->runtime == RUNTIME_GO)
        return;
    string_id library =
        frames->len ? profile_frame(profile, g_array_index(frames, frame_id, frames->len - 1))->module : 0;
    while (frames->len) {
        const struct frame *frame = profile_frame(profile, g_array_index(frames, frame_id, frames->len - 1));
        if (!(library && frame->module == library) &&
            !(frame->runtime == RUNTIME_JVM && frame->kind == FRAME_JIT))
            return;
        g_array_set_size(frames, frames->len - 1);
    }
}

const struct event_source alloc_source = {
    .programs = alloc_programs,
    .budgets = alloc_budgets,
    .configure = configure,
    .may_have_sites = runtimes_are_read_from,
    .find_sites = find_sites,
    .trim_stack = trim_allocator,
    .detail_is_stack = true,
    .account_detail = account_for_all_classes,
};

static bool probes_pauses(const volatile struct settings *settings)
{
    return settings->probes_pauses;
}

static const struct source_program pause_programs[] = {
    {"on_safepoint_end", PAUSE, .is_needed = probes_pauses},
    {"on_safepoint_reached", PAUSE, .is_needed = probes_pauses},
    {"on_safepoint_begin", PAUSE, .is_needed = probes_pauses},
    {0},
};

const struct event_source pause_source = {
    .programs = pause_programs,
    .paces_itself = true,
    .configure = configure,
    .may_have_sites = runtimes_are_read_from,
    .find_sites = find_sites,
};
