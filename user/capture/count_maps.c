#include "capture/count_maps.h"

#include <bpf/bpf.h>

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

/* For the maps of struct tally by address. `tallies` may be NULL. */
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
        if (tallies && (more || errno == ENOENT))
            g_array_append_vals(tallies, values, count);
    }
}

void count_maps_list_connects(const struct count_maps *maps, GArray *tallies)
{
    list_in_flight(maps->skeleton->maps.connects_in_flight, false, tallies);
}

void count_maps_abandon(const struct count_maps *maps, uint64_t events, GArray *tallies)
{
    if (events & EVENT_BIT(EVENT_DISK))
        list_in_flight(maps->skeleton->maps.disk_in_flight, true, NULL);
    if (events & EVENT_BIT(EVENT_TCP_CONNECT))
        list_in_flight(maps->skeleton->maps.connects_in_flight, true, tallies);
}

static void append_loss(GArray *tallies, enum event_code event, enum stack_id cause, struct count_value value)
{
    struct tally tally = {{.event = event, .user_stack = cause}, value};
    if (value.count | value.time_ns | value.bytes)
        g_array_append_val(tallies, tally);
}

void count_maps_list_losses(struct count_maps *maps, const struct programs *programs, struct cpus *cpus,
                            bool last, GArray *tallies)
{
    static const enum stack_id causes[LOST_PLACES] = {
        [LOST_NO_SCRATCH] = STACK_LOST_MAP_BUSY, [LOST_NO_ROOM] = STACK_LOST_MAP_FULL};
    for (enum event_code event = 0; event < EVENT_CODES; event++) {
        if (!(maps->skeleton->rodata->settings.events & EVENT_BIT(event)))
            continue;
        for (enum lost_place place = 0; place < LOST_PLACES; place++) {
            struct count_value now = maps->skeleton->bss->gauges.lost[event][place],
                               before = maps->lost[event][place];
            append_loss(tallies, event, causes[place],
                        (struct count_value){now.count - before.count, now.time_ns - before.time_ns,
                                             now.bytes - before.bytes, 0});
            maps->lost[event][place] = now;
        }
        uint64_t skipped =
            event == EVENT_FAULTS ? cpus_skipped_faults(cpus, last) : programs_skipped_runs(programs, event);
        if (skipped > maps->skipped[event]) {
            append_loss(tallies, event, STACK_LOST_RECURSION,
                        (struct count_value){.count = skipped - maps->skipped[event]});
            maps->skipped[event] = skipped;
        }
    }
}
