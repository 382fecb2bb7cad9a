/* The room in which an event's program puts a sample together, and the records that it sends from there. */
#pragma once

#include "bpf/record/cgroups.h"
#include "bpf/record/counts.h"
#include "bpf/record/target.h"
#include "bpf/runtime/go/windows.h"
#include "bpf/unwind/state.h"

/* Programs interrupt and preempt one another, so each CPU has several. */
#define SCRATCH_SLOTS 6

struct scratch {
    __u64 busy;
    __u64 slot;
    __u64 walk_for; /* while a walker is called: the context that it is called with */
    struct tally tally;
    __u64 stack_limit;     /* the main thread's stack ends here */
    __u64 middles_paid_ns; /* by then the copies of large stacks will have been within their rate */
    __u64 heap_frames;     /* for a raw stack */
    struct go_windows go_windows;
    struct walk walk;
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, SCRATCH_SLOTS);
    __type(key, __u32);
    __type(value, struct scratch);
} scratches SEC(".maps");

/* What a SCRATCH_FUNCTION may be passed, and where that lies. */
#define SCRATCH_PART(tag, offset)                                                                            \
    static __always_inline __attribute__((unused)) struct tag *tag##_in_slot(__u32 slot)                     \
    {                                                                                                        \
        char *scratch = bpf_map_lookup_elem(&scratches, &slot);                                              \
        if (!scratch)                                                                                        \
            return NULL;                                                                                     \
        OPAQUE(scratch);                                                                                     \
        return (struct tag *)(scratch + (offset));                                                           \
    }                                                                                                        \
    static __always_inline __attribute__((unused)) __u32 slot_of_##tag(const struct tag *part)               \
    {                                                                                                        \
        return ((const struct scratch *)((const char *)part - (offset)))->slot;                              \
    }
SCRATCH_PART(scratch, 0)
SCRATCH_PART(walk, __builtin_offsetof(struct scratch, walk))
SCRATCH_PART(cgroup_paths, __builtin_offsetof(struct scratch, walk.words))

__noinline __u32 claim_scratch_slot(void)
{
    for (__u32 slot = 0; slot < SCRATCH_SLOTS; slot++) {
        __u32 key = slot;
        struct scratch *scratch = bpf_map_lookup_elem(&scratches, &key);
        if (scratch && try_claim(&scratch->busy))
            return slot;
    }
    return SCRATCH_SLOTS;
}

/* Its tally names the task and the present moment, but no cgroups or stacks. NULL when all are in use. */
static __always_inline struct scratch *scratch_acquire_unlabelled(struct task_struct *task)
{
    __u32 slot = claim_scratch_slot();
    struct scratch *scratch = bpf_map_lookup_elem(&scratches, &slot);
    if (!scratch)
        return NULL;
    scratch->slot = slot;
    identify_thread(&scratch->tally.key.thread, task);
    scratch->tally.key.thread.cgroups = 0;
    scratch->tally.key.user_stack = STACK_NONE;
    scratch->tally.key.kernel_stack = STACK_NONE;
    scratch->tally.started_ns = 0;
    scratch->tally.value.first_ns = bpf_ktime_get_ns();
    return scratch;
}

/* Uses the walk's words. */
static __always_inline void label_with_cgroups(struct scratch *scratch, struct task_struct *task)
{
    _Static_assert(sizeof(struct cgroup_paths) <= sizeof(scratch->walk.words), "they are written there");
    if (settings.names_cgroups)
        scratch->tally.key.thread.cgroups =
            name_cgroups((struct cgroup_paths *)scratch->walk.words, (__u64)BPF_CORE_READ(task, cgroups));
}

/* For a tally that will be counted. */
static __always_inline struct scratch *scratch_acquire(struct task_struct *task)
{
    struct scratch *scratch = scratch_acquire_unlabelled(task);
    if (scratch)
        label_with_cgroups(scratch, task);
    return scratch;
}

static __always_inline void scratch_release(struct scratch *scratch)
{
    release_claim(&scratch->busy);
}

static __always_inline void fill_header(struct record_header *header, const struct tally *tally,
                                        enum record_kind kind, __u64 hash)
{
    header->id = id_from_hash(hash_word(hash, kind));
    header->time_ns = tally->value.first_ns;
    header->process = tally->key.thread.process;
    header->pid = tally->key.thread.pid;
    header->tid = tally->key.thread.tid;
    header->kind = kind;
}

/* Sends the walk's first `depth` words as a record, and returns its ID. */
SCRATCH_FUNCTION(scratch, __u64, send_words, struct scratch *scratch, __u32 kind, __u64 hash, __u64 depth)
{
    if (!scratch || depth > STACK_MAX_WORDS)
        return STACK_LOST_WALK_FAILED;
    struct record_header *header = &scratch->walk.header;
    fill_header(header, &scratch->tally, kind, hash);
    return send_once(header, sizeof(*header) + depth * 8) ? header->id : STACK_LOST_RING_FULL;
}

SCRATCH_FUNCTION(scratch, __u64, hash_short_record, struct scratch *scratch, __u64 depth)
{
    if (!scratch)
        return 0;
    __u64 hash = 0;
    for (__u64 i = 0; i < KERNEL_STACK_MAX_WORDS && i < depth; i++)
        hash = hash_word(hash, scratch->walk.words[i]);
    return hash;
}

/* The same for words that have no hash yet. */
static __always_inline __u64 send_short_record(struct scratch *scratch, __u32 kind, __u64 depth)
{
    return send_words(scratch, kind, hash_short_record(scratch, depth), depth);
}
