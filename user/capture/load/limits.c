#include "capture/load/limits.h"

#include "base/clock.h"
#include "capture/load/event_source.h"
#include "include/unwind_tree.h"
#include "object/object_file.h"

#define KIB 1024U
#define MIB (1024U * KIB)

/* So that the list of the longest waits is whole from this length on. */
#define RECORD_KEPT_WAIT_NS NS_PER_MS

static struct limits for_any_events(bool continuous, unsigned cpu_count)
{
    /* Work comes in proportion to the CPUs, from 8 to 128 of them. Rings must be powers of two. */
    uint32_t scale = 1;
    while (scale < 16 && scale * 8 < cpu_count)
        scale *= 2;
    if (continuous)
        return (struct limits){
            .count_entries = 4096 * scale,
            .accounts = 4096 * scale,
            .sent_ids = 16384 * scale,
            .kept_ids = 16384 * scale,
            .targets = 8192 * scale,
            .in_flight = 2048 * scale,
            .disk_in_flight = 16384 * scale,
            .live_blocks = 32768 * scale,
            .unwind_nodes = 1 << 20,
            .copied_nodes = 256,
            .record_ring_bytes = MIB * scale,
            .raw_ring_bytes = 2 * MIB * scale,
            .sideband_bytes = 256 * KIB,
            .queue_bytes = (size_t)4 * MIB * scale,
            .sleeper_bytes = (size_t)8 * MIB,
            .symbol_bytes = (size_t)12 * MIB * scale,
            .dwarf_bytes = (size_t)4 * MIB,
            .dictionary_bytes = (size_t)4 * MIB * scale,
        };
    return (struct limits){
        .count_entries = 32768 * MIN(scale, 8),
        .accounts = 8192 * scale,
        .sent_ids = 32768 * MIN(scale, 8),
        .kept_ids = 1000000,
        .targets = 32768 * MIN(scale, 4),
        .in_flight = 16384 * MIN(scale, 4),
        .disk_in_flight = 262144 * MIN(scale, 4),
        .live_blocks = 524288,
        .unwind_nodes = 65536,
        .copied_nodes = 4096,
        .record_ring_bytes = 32 * MIB * MIN(scale, 4),
        .raw_ring_bytes = 32 * MIB * MIN(scale, 4),
        .sideband_bytes = 512 * KIB,
        .queue_bytes = (size_t)1024 * MIB,
        .sleeper_bytes = (size_t)8 * MIB,
        .symbol_bytes = (size_t)1024 * MIB,
        .dwarf_bytes = OBJECT_DEFAULT_DWARF_LIMIT_BYTES,
        .dictionary_bytes = (size_t)256 * MIB,
    };
}

/* The least power of two, from `least` to `most`, that holds `needed`. */
static uint32_t fit(uint64_t needed, uint32_t least, uint32_t most)
{
    uint32_t size = least;
    while (size < needed && size < most)
        size *= 2;
    return size;
}

static void fit_to_memory(struct limits *limits, size_t bound_bytes, unsigned cpu_count,
                          struct memory_budget *memory)
{
    memory_budget_init(memory, bound_bytes, (size_t)limits->record_ring_bytes + limits->raw_ring_bytes,
                       (size_t)limits->sideband_bytes * cpu_count);
    limits->memory = memory;
    limits->unwind_nodes =
        (uint32_t)MIN(limits->unwind_nodes, memory->pools[MEMORY_TABLES].limit_bytes / UNWIND_NODE_BYTES);
    /* One batch of records is worked on while the next is read, and sleepers take the last third. */
    size_t third_bytes = memory->pools[MEMORY_INBOX].limit_bytes / 3;
    limits->queue_bytes = MIN(limits->queue_bytes, third_bytes);
    limits->sleeper_bytes = MIN(limits->sleeper_bytes, third_bytes);
}

static bool has_budget_in_record(uint64_t events)
{
    struct source_list list = event_sources_of(events);
    for (const struct event_source *const *source = list.sources; *source; source++) {
        for (const struct source_budget *row = (*source)->budgets; row && row->events; row++) {
            if (row->events & events && row->of_record.per_second)
                return true;
        }
    }
    return false;
}

struct limits limits_choose(const struct capture_options *options, uint64_t events, unsigned cpu_count,
                            struct memory_budget *memory)
{
    struct limits limits = for_any_events(options->continuous, cpu_count);
    fit_to_memory(&limits, (size_t)options->max_memory_bytes, cpu_count, memory);
    /* A launched JVM exits while it is recorded, and what is read only after that cannot be named. */
    limits.poll_interval_ms = options->target.scope == CAPTURE_COMMAND ? 20 : 100;
    if (!options->continuous && (options->exact || !has_budget_in_record(events)))
        limits.accounts = 2;
    if (events != EVENT_BIT(EVENT_CPU) || options->continuous)
        return limits;
    /* A timer makes no storms, so half a second of its worst is enough, and less has to be zeroed at the
     * start. */
    uint64_t ticks = (uint64_t)options->frequency_hz * cpu_count / 2;
    limits.count_entries = fit(8 * ticks, 4096, limits.count_entries);
    limits.record_ring_bytes =
        fit(ticks * (STACK_MAX_WORDS + KERNEL_STACK_MAX_WORDS) * 8, MIB, limits.record_ring_bytes);
    limits.raw_ring_bytes = fit(ticks * RAW_STACK_MAX_BYTES, 2 * MIB, limits.raw_ring_bytes);
    return limits;
}

void limits_fit_kernel(struct limits *limits, bool continuous, uint32_t unused)
{
    limits->threads = (continuous ? 4 : 2) * limits->targets;
    if (!(unused & FEATURE_BIT(FEATURE_GROWING_HASHES)))
        return;
    limits->unwind_nodes = MIN(limits->unwind_nodes, continuous ? 6144 : 16384);
    limits->live_blocks = MIN(limits->live_blocks, 131072);
    limits->disk_in_flight = MIN(limits->disk_in_flight, 4 * limits->in_flight);
}

static struct budget make_budget(const struct source_budget *row, const struct capture_options *options,
                                 unsigned thinning)
{
    struct allowance allowance = options->continuous ? row->of_agent : row->of_record;
    uint64_t cost_ns = options->exact || !allowance.per_second ? 0 : NS_PER_S / allowance.per_second;
    return (struct budget){.cost_ns = cost_ns * thinning,
                           .burst_ns = cost_ns * allowance.burst,
                           .half_life_ns = (uint64_t)(row->half_life_ns ? row->half_life_ns : NS_PER_S),
                           .thinning = thinning};
}

void limits_set_budgets(volatile struct controls *controls, uint64_t events,
                        const struct capture_options *options, unsigned thinning)
{
    struct source_list list = event_sources_of(events);
    for (const struct event_source *const *source = list.sources; *source; source++) {
        for (const struct source_budget *row = (*source)->budgets; row && row->events; row++) {
            if (row->events & events)
                controls->budgets[row->kind] = make_budget(row, options, thinning);
        }
    }
}

uint64_t limits_kept_wait_ns(const struct capture_options *options)
{
    return options->continuous ? UINT64_MAX : RECORD_KEPT_WAIT_NS;
}
