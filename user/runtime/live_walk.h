/* The surroundings in which the runtimes' code for locks, from bpf/runtime, reads a live process. */
#pragma once

#include "bpf/runtime/heap.h"
#include "process/memory.h"

struct live_process {
    const struct process_memory *memory;
    const struct code_layout *layout; /* may be NULL */
};

/* For g_free. `process` must outlive it. */
static inline struct walk *live_walk_create(struct live_process *process, const struct futex_wait *futex)
{
    struct walk *walk = g_new0(struct walk, 1);
    walk->environment = process;
    walk->query.futex = *futex;
    return walk;
}

WALK_INLINE bool walk_read(struct walk *walk, __u64 address, void *buffer, __u32 size)
{
    return process_memory_read(((const struct live_process *)walk->environment)->memory, address, buffer,
                               size);
}

WALK_INLINE const struct code_layout *walk_find_layout(struct walk *walk)
{
    return ((const struct live_process *)walk->environment)->layout;
}

/* Nothing is noted. */
WALK_INLINE __u64 walk_recall(struct walk *walk G_GNUC_UNUSED, __u64 key G_GNUC_UNUSED)
{
    return 0;
}

WALK_INLINE void walk_remember(struct walk *walk G_GNUC_UNUSED, __u64 key G_GNUC_UNUSED,
                               __u64 value G_GNUC_UNUSED)
{
}
