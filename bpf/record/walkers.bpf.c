/* The programs that walk the current thread's user stack, and leave its ID in the caller's scratch. There is
 * one for each walker and hook. Whichever is called first passes another runtime's process on to that
 * runtime's, and each calls the heap walkers of the interpreters that it has met. */
#include "bpf/kernel/loops.h"
#include "bpf/record/interpreters.h"
#include "bpf/record/raw_stacks.h"
#include "bpf/record/recorder.h"
#include "bpf/runtime/dispatch.h"
#include "bpf/runtime/go/labelled.h"
#include "bpf/runtime/go/labels.h"

static __always_inline struct scratch *find_callers_scratch(void *ctx)
{
    for (__u32 slot = 0; slot < SCRATCH_SLOTS; slot++) {
        __u32 key = slot;
        struct scratch *scratch = bpf_map_lookup_elem(&scratches, &key);
        if (scratch && scratch->walk_for == (__u64)ctx)
            return scratch;
    }
    return NULL;
}

/* In the last microseconds of an exec the memory is the new program's, and the registers are still the old
 * one's. */
static __always_inline bool has_left_its_program(struct walk *walk)
{
    long call = system_call_number(task_registers(current_task()));
    return (call == EXECVE_SYSTEM_CALL || call == EXECVEAT_SYSTEM_CALL) && !walk_locate(walk, walk->pc);
}

/* The walker that the process needs, or WALKERS if the thread has no user stack. */
SCRATCH_FUNCTION(scratch, __u32, begin_walk, struct scratch *scratch)
{
    if (!scratch || !prepare_walk(scratch, current_task()))
        return WALKERS;
    walk_begin(&scratch->walk, scratch->tally.key.thread.process);
    if (has_left_its_program(&scratch->walk))
        return WALKERS;
    scratch->walk.header.thread_name = THREAD_NAME_UNREAD;
    return walker_of(walk_find_layout(&scratch->walk));
}

/* Returns how many words the native stack has given. */
SCRATCH_FUNCTION(scratch, __u32, end_native_part, struct scratch *scratch)
{
    if (!scratch)
        return 0;
    struct walk *walk = &scratch->walk;
    /* That walker is not loaded yet. */
    if (walk->handed_to != WALKER_NATIVE) {
        walk_push_private(walk, word_make(WORD_ADDRESS, walk->pc - !walk->interrupted));
        walk_stop(walk, WALK_NEEDS_HELP);
    }
    prepare_heap_walks(walk);
    return walk->depth;
}

/* Sends the stack, or a copy of it for user space to walk, and notes its ID. */
SCRATCH_FUNCTION(scratch, int, send_walk, struct scratch *scratch, __u32 native_depth)
{
    if (!scratch)
        return 0;
    struct walk *walk = &scratch->walk;
    bool has_heap_frames = walk->depth != native_depth;
    __u64 id = 0;
    /* User space cannot look into a process that has no PID in its namespace. */
    if (walk->end == WALK_NEEDS_HELP && scratch->tally.key.thread.pid) {
        /* A signal frame on the way may have replaced the registers. */
        copy_registers(&walk->registers, current_task());
        scratch->heap_frames =
            has_heap_frames ? send_words(scratch, RECORD_HEAP_FRAMES, walk->hash, walk->depth) : 0;
        id = send_raw_stack(scratch);
    }
    if (!id) {
        walk->header.end =
            walk->end == WALK_WHOLE || walk->end == WALK_TRUNCATED ? walk->end : WALK_INCOMPLETE;
        walk->header.stop_reason = walk->header.end == WALK_INCOMPLETE ? walk->stop_reason : 0;
        __u64 ending = walk->header.stop_reason << 8 | walk->header.end;
        __u64 hash = hash_word(walk->hash, ending + (walk->is_private ? walk->process : 0));
        id = send_words(scratch, RECORD_USER_STACK, hash_word(hash, walk->header.thread_name), walk->depth);
    }
    scratch->tally.key.user_stack = id;
    return 0;
}

/* The labels' walker may not be loaded yet. */
static __always_inline void add_labels(struct hook hook, struct walk *walk)
{
    if (!walk->go.label_form || walk->end == WALK_NEEDS_HELP || !(walk->go.labels = go_find_labels(walk)))
        return;
    call_walker(hook.ctx, hook.walkers, LABEL_WALKER);
    barrier();
    if (walk->go.labels)
        walk_push(walk, word_label_loss(LABELS_UNREAD, 0));
}

static __always_inline void end_walk(struct hook hook, struct scratch *scratch)
{
    __u32 native_depth = end_native_part(scratch);
    WALK_UNROLL
    for (__u32 interpreter = 0; interpreter < HEAP_INTERPRETERS; interpreter++) {
        if (scratch->walk.loops.code[interpreter].address)
            call_walker(hook.ctx, hook.walkers, HEAP_WALKER(interpreter));
        barrier();
    }
    add_labels(hook, &scratch->walk);
    send_walk(scratch, native_depth);
}

/* NULL if there is nothing to walk. Does not return if the process needs another walker, and that is loaded.
 */
static __always_inline struct scratch *begin_or_pass_on(struct hook hook, enum walker own, __u32 *needed)
{
    struct scratch *scratch = find_callers_scratch(hook.ctx);
    if (!scratch)
        return NULL;
    *needed = begin_walk(scratch);
    if (*needed == WALKERS) {
        scratch->tally.key.user_stack = STACK_NONE;
        return NULL;
    }
    if (*needed != WALKER_NATIVE && *needed != own)
        bpf_tail_call(hook.ctx, hook.walkers, *needed);
    return scratch;
}

/* An engine's frames may turn up in a process that has no layout. Its walker begins the stack again. */
static __always_inline void pass_on_if_handed(struct hook hook, const struct scratch *scratch, __u32 needed)
{
    if (needed == WALKER_NATIVE && scratch->walk.handed_to != WALKER_NATIVE)
        bpf_tail_call(hook.ctx, hook.walkers, scratch->walk.handed_to);
}

static __always_inline bool can_walk(struct scratch *scratch)
{
    if (is_64_bit(task_registers(current_task())))
        return true;
    scratch->walk.stop_reason = STOP_32_BIT;
    return false;
}

DEFINE_SCRATCH_LOOP(take_native_steps, walk, walk_step, WALK_MAX_STEPS)

static __always_inline int walk_native(struct hook hook)
{
    __u32 needed;
    struct scratch *scratch = begin_or_pass_on(hook, WALKER_NATIVE, &needed);
    if (!scratch)
        return 0;
    if (can_walk(scratch))
        take_native_steps(&scratch->walk);
    pass_on_if_handed(hook, scratch, needed);
    end_walk(hook, scratch);
    return 0;
}

/* As part of the stack, the thread's name stays with a wait or an I/O that is counted later. */
#define DEFINE_RUNTIME_WALK(NAME, name)                                                                      \
    DEFINE_SCRATCH_LOOP(take_##name##_steps, walk, walk_step_with_##name, WALK_MAX_STEPS)                    \
    static __always_inline int walk_##name(struct hook hook)                                                 \
    {                                                                                                        \
        __u32 needed;                                                                                        \
        struct scratch *scratch = begin_or_pass_on(hook, WALKER_##NAME, &needed);                            \
        if (!scratch)                                                                                        \
            return 0;                                                                                        \
        if (needed == WALKER_##NAME)                                                                         \
            scratch->walk.header.thread_name = name##_thread_name(scratch);                                  \
        if (can_walk(scratch))                                                                               \
            take_##name##_steps(&scratch->walk);                                                             \
        pass_on_if_handed(hook, scratch, needed);                                                            \
        end_walk(hook, scratch);                                                                             \
        return 0;                                                                                            \
    }
RUNTIME_WALKERS(DEFINE_RUNTIME_WALK)

#define DEFINE_PROGRAM(hook, section, name)                                                                  \
    SEC(section) int walk_##name##_##hook(void *ctx)                                                         \
    {                                                                                                        \
        return walk_##name(HOOK(hook));                                                                      \
    }
#define DEFINE_PROGRAMS(NAME, name) WALKER_HOOKS(DEFINE_PROGRAM, name)
DEFINE_PROGRAMS(NATIVE, native)
RUNTIME_WALKERS(DEFINE_PROGRAMS)

#define DEFINE_HEAP_PROGRAM(hook, section, name)                                                             \
    SEC(section) int walk_##name##_heap_##hook(void *ctx)                                                    \
    {                                                                                                        \
        struct scratch *scratch = find_callers_scratch(ctx);                                                 \
        if (scratch)                                                                                         \
            walk_##name##_heap(&scratch->walk);                                                              \
        return 0;                                                                                            \
    }
#define DEFINE_HEAP_PROGRAMS(NAME, name) WALKER_HOOKS(DEFINE_HEAP_PROGRAM, name)
RUNTIME_INTERPRETERS(DEFINE_HEAP_PROGRAMS)
DEFINE_HEAP_PROGRAMS(GO, go)
