#include "capture/drain/count_maps.h"

#include <bpf/bpf.h>

#include "base/clock.h"
#include "capture/kernel/skeleton.h"
#include "capture/kernel/undisturbed.h"

enum {
    BATCH_ENTRIES = 512
};

static bool drain_map(int fd, GArray *tallies, GError **error)
{
    g_autofree struct count_key *keys = g_new0(struct count_key, BATCH_ENTRIES);
    g_autofree struct count_value *values = g_new0(struct count_value, BATCH_ENTRIES);
    uint32_t cursor = 0;
    for (bool more = true; more;) {
        uint32_t count = BATCH_ENTRIES;
        {
            UNDISTURBED;
            more = bpf_map_lookup_and_delete_batch(fd, &cursor, &cursor, keys, values, &count, NULL) == 0;
        }
        if (!more && errno != ENOENT)
            return fail_errno(error, "cannot read the counts from the kernel");
        for (uint32_t i = 0; i < count; i++)
            g_array_append_vals(tallies, &(struct tally){.key = keys[i], .value = values[i]}, 1);
    }
    return true;
}

bool count_maps_drain(struct count_maps *maps, GArray *tallies, GError **error)
{
    int fds[2] = {bpf_map__fd(maps->skeleton->maps.counts_a), bpf_map__fd(maps->skeleton->maps.counts_b)};
    maps->skeleton->bss->gauges.counts_added = 0;
    {
        UNDISTURBED;
        if (bpf_map_update_elem(bpf_map__fd(maps->skeleton->maps.counts_in_use), &(uint32_t){0},
                                &fds[!maps->second_in_use], BPF_ANY) != 0)
            return fail_errno(error, "cannot swap the count maps");
    }
    maps->second_in_use = !maps->second_in_use;
    return drain_map(fds[!maps->second_in_use], tallies, error);
}

static void list_under_way(const struct count_maps *maps, const struct source_under_way *under_way,
                           bool remove, GArray *tallies)
{
    int fd = bpf_object__find_map_fd_by_name(maps->skeleton->obj, under_way->map);
    g_autofree uint64_t *keys = g_new0(uint64_t, BATCH_ENTRIES);
    g_autofree struct tally *values = g_new0(struct tally, BATCH_ENTRIES);
    UNDISTURBED;
    uint32_t cursor = 0;
    for (bool more = true; more;) {
        uint32_t count = BATCH_ENTRIES;
        more = (remove ? bpf_map_lookup_and_delete_batch : bpf_map_lookup_batch)(fd, &cursor, &cursor, keys,
                                                                                 values, &count, NULL) == 0;
        if (more || errno == ENOENT)
            g_array_append_vals(tallies, values, count);
    }
}

void count_maps_list_lasting(const struct count_maps *maps, uint64_t events, GArray *tallies)
{
    struct source_list list = event_sources_of(events);
    for (const struct event_source *const *source = list.sources; *source; source++) {
        const struct source_under_way *under_way = (*source)->under_way;
        if (under_way && under_way->outlasts_windows && events & EVENT_BIT(under_way->event))
            list_under_way(maps, under_way, false, tallies);
    }
}

void count_maps_abandon(const struct count_maps *maps, uint64_t events, GArray *tallies)
{
    int64_t now_ns = clock_monotonic_ns();
    struct source_list list = event_sources_of(events);
    for (const struct event_source *const *source = list.sources; *source; source++) {
        const struct source_under_way *under_way = (*source)->under_way;
        if (!under_way || !(events & EVENT_BIT(under_way->event)))
            continue;
        guint first = tallies->len;
        list_under_way(maps, under_way, true, tallies);
        for (guint i = first; under_way->give_up && i < tallies->len; i++)
            under_way->give_up(&g_array_index(tallies, struct tally, i), now_ns);
    }
}
