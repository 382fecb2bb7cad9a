/* How large the maps and buffers are, and how many stacks a CPU may take. */
#pragma once

#include "capture/capture.h"
#include "capture/load/memory_budget.h"
#include "include/capture_types.h"

struct limits {
    uint32_t count_entries; /* in each of the two count maps */
    uint32_t accounts;      /* slots in each of their two tables */
    uint32_t sent_ids;
    uint32_t kept_ids; /* in user space, before unused ones are dropped early */
    uint32_t targets;
    uint32_t threads;        /* where the kernel has no task storage */
    uint32_t in_flight;      /* of each: connects, address spaces that fault, and stacks that wait */
    uint32_t disk_in_flight; /* which take memory only while they are */
    uint32_t live_blocks;    /* of inuse; twice as many as are kept for long */
    uint32_t unwind_nodes;
    uint32_t copied_nodes; /* for walks in user space */
    uint32_t record_ring_bytes;
    uint32_t raw_ring_bytes;
    uint32_t sideband_bytes; /* for each CPU */
    int poll_interval_ms;    /* of the rings */
    size_t queue_bytes;      /* read from the rings and not yet worked on */
    size_t sleeper_bytes;    /* stacks that have been copied and not yet walked */
    size_t symbol_bytes;     /* symbol tables and debug information that are kept for the next window */
    size_t dwarf_bytes;      /* of one file */
    size_t dictionary_bytes; /* names of frames, before unused ones are dropped */
    struct memory_budget *memory;
};

/* `events` has the EVENT_BIT of each. Sets up `memory`, which must outlive the result. */
struct limits limits_choose(const struct capture_options *options, uint64_t events, unsigned cpu_count,
                            struct memory_budget *memory);

/* Where a map's memory is all taken at the start, and not as it fills. `unused` has a FEATURE_BIT for each.
 */
void limits_fit_kernel(struct limits *limits, bool continuous, uint32_t unused);

/* Those of these events. */
void limits_set_budgets(volatile struct controls *controls, uint64_t events,
                        const struct capture_options *options, unsigned thinning);
/* A wait this long has its stack whatever the budget. */
uint64_t limits_kept_wait_ns(const struct capture_options *options);
