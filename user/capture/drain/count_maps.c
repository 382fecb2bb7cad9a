#include "capture/drain/count_maps.h"

#include <bpf/bpf.h>
#include <sys/mman.h>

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

static void append_total(const struct account *account, GArray *tallies)
{
    const __u64 *sizes = account->left_to_chance.of;
    if (account->event >= EVENT_CODES || !(sizes[SIZE_COUNT] | sizes[SIZE_TIME] | sizes[SIZE_RUNQ_TIME]))
        return;
    struct tally total = {
        .key = {account->thread, STACK_NOT_SAMPLED, STACK_NONE, account->detail, account->event, BASIS_TOTAL},
        .value = {sizes[SIZE_COUNT], sizes[SIZE_TIME], sizes[SIZE_BYTES], account->first_ns},
    };
    const struct event_source *source = event_source_of(account->event);
    if (source->split_total)
        source->split_total(account, total, tallies);
    else
        g_array_append_val(tallies, total);
}

/* `tables` holds both tables of accounts. */
static bool swap_and_read(struct count_maps *maps, struct account *tables, GArray *tallies, GError **error)
{
    struct capture_bpf *skeleton = maps->skeleton;
    int counts[2] = {bpf_map__fd(skeleton->maps.counts_a), bpf_map__fd(skeleton->maps.counts_b)};
    size_t slots = skeleton->rodata->settings.account_slots;
    bool old = maps->second_in_use;
    struct account *ended = tables + (old ? slots : 0), *next = tables + (old ? 0 : slots);
    for (size_t i = 0; i < slots; i++) {
        if (next[i].key)
            next[i] = (struct account){0};
    }
    skeleton->bss->gauges.counts_added = skeleton->bss->gauges.accounts_opened = 0;
    {
        UNDISTURBED;
        __atomic_store_n(&skeleton->bss->controls.second_accounts_in_use, !old, __ATOMIC_RELEASE);
        if (bpf_map_update_elem(bpf_map__fd(skeleton->maps.counts_in_use), &(uint32_t){0}, &counts[!old],
                                BPF_ANY) != 0)
            return fail_errno(error, "cannot swap the count maps");
    }
    maps->second_in_use = !old;
    for (size_t i = 0; i < slots; i++) {
        if (ended[i].key)
            append_total(&ended[i], tallies);
    }
    return drain_map(counts[old], tallies, error);
}

bool count_maps_drain(struct count_maps *maps, GArray *tallies, GError **error)
{
    const struct bpf_map *accounts = maps->skeleton->maps.accounts;
    size_t size = bpf_map__max_entries(accounts) * sizeof(struct account);
    struct account *tables = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(accounts), 0);
    if (tables == MAP_FAILED)
        return fail_errno(error, "cannot read the totals from the kernel");
    bool drained = swap_and_read(maps, tables, tallies, error);
    munmap(tables, size);
    return drained;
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
