#include "capture/count_maps.h"

#include <bpf/bpf.h>

#include "base/clock.h"
#include "capture/skeleton.h"
#include "capture/undisturbed.h"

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
            g_array_append_vals(tallies, &(struct tally){keys[i], values[i]}, 1);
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

/* For the maps of struct tally by address. */
static void list_in_flight(const struct bpf_map *map, bool remove, GArray *tallies)
{
    g_autofree uint64_t *keys = g_new0(uint64_t, BATCH_ENTRIES);
    g_autofree struct tally *values = g_new0(struct tally, BATCH_ENTRIES);
    UNDISTURBED;
    uint32_t cursor = 0;
    for (bool more = true; more;) {
        uint32_t count = BATCH_ENTRIES;
        more = (remove ? bpf_map_lookup_and_delete_batch : bpf_map_lookup_batch)(
                   bpf_map__fd(map), &cursor, &cursor, keys, values, &count, NULL) == 0;
        if (more || errno == ENOENT)
            g_array_append_vals(tallies, values, count);
    }
}

void count_maps_list_connects(const struct count_maps *maps, GArray *tallies)
{
    list_in_flight(maps->skeleton->maps.connects_in_flight, false, tallies);
}

static void abandon_disk(const struct count_maps *maps, GArray *tallies)
{
    int64_t end_ns = clock_monotonic_ns();
    guint first = tallies->len;
    list_in_flight(maps->skeleton->maps.disk_in_flight, true, tallies);
    for (guint i = first; i < tallies->len; i++) {
        struct count_value *value = &g_array_index(tallies, struct tally, i).value;
        uint64_t time_ns = (uint64_t)MAX(end_ns - (int64_t)value->first_ns, 0);
        *value = (struct count_value){.time_ns = time_ns * value->count, .first_ns = value->first_ns};
    }
}

void count_maps_abandon(const struct count_maps *maps, uint64_t events, GArray *tallies)
{
    if (events & EVENT_BIT(EVENT_DISK))
        abandon_disk(maps, tallies);
    if (events & EVENT_BIT(EVENT_TCP_CONNECT))
        list_in_flight(maps->skeleton->maps.connects_in_flight, true, tallies);
}
