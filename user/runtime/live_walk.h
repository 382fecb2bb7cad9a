/* The surroundings in which the runtimes' code for locks, from bpf/runtime, reads a live process. */
#pragma once

#include "bpf/runtime/heap.h"
#include "process/memory.h"
#include "runtime/runtime.h"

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

/* Calls `sight` with a walk whose heap has the interpreter's layout, and passes on its answer. */
static inline bool live_walk_interpreter(const struct interpreting_process *process,
                                         struct lock_sleeper *sleeper,
                                         bool (*sight)(struct walk *walk, struct lock_sleeper *sleeper))
{
    AUTO(process_memory) memory = process_memory_open_thread(sleeper->pid, sleeper->tid, NULL);
    if (!memory)
        return false;
    AUTO(process_memory) view = process_memory_view(memory);
    struct live_process live = {view, NULL};
    g_autofree struct walk *walk = live_walk_create(&live, &sleeper->query.futex);
    walk->heap.bias =
        interpreter_bias(process->layout, process->interpreter->start, process->interpreter->file_offset);
    memcpy(walk->heap.layout, process->layout->own, sizeof(walk->heap.layout));
    if (!sight(walk, sleeper))
        return false;
    sleeper->query = walk->query;
    return true;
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
