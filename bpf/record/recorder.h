/* What every event source calls to take the current thread's stacks, and to count under them.
 *
 * An event's program holds no walker, which the kernel would have to verify anew in each. It makes a tail
 * call to one from a function of its own, and the walker then returns to that function's caller. */
#pragma once

#include "bpf/kernel/registers.h"
#include "bpf/record/scratch.h"
#include "include/runtime/walkers.h"

/* By enum walker. The slot of a runtime that no process has needed is empty. */
#define WALKER_ARRAY(hook, section, _)                                                                       \
    struct {                                                                                                 \
        __uint(type, BPF_MAP_TYPE_PROG_ARRAY);                                                               \
        __uint(max_entries, WALKER_SLOTS);                                                                   \
        __type(key, __u32);                                                                                  \
        __type(value, __u32);                                                                                \
    } hook##_walkers SEC(".maps");
WALKER_HOOKS(WALKER_ARRAY, )

/* The program that is running: its context, and the walkers of its kind. */
struct hook {
    void *ctx;
    void *walkers;
};
#define HOOK(kind) ((struct hook){ctx, &kind##_walkers})

static __noinline int call_walker(void *ctx, void *walkers, __u32 walker)
{
    bpf_tail_call(ctx, walkers, walker);
    return 0;
}

/* Programs preempt one another, so the walker knows its scratch by the context, which no other has. */
static __always_inline void take_user_stack(struct hook hook, struct scratch *scratch)
{
    scratch->tally.key.user_stack = STACK_LOST_WALK_FAILED;
    scratch->walk_for = (__u64)hook.ctx;
    call_walker(hook.ctx, hook.walkers, WALKER_CALLED_FIRST);
    barrier();
    scratch->walk_for = 0;
}

/* `size` is what a helper returned that wrote a kernel stack to the walk's words. */
static __always_inline __u64 name_kernel_stack(struct scratch *scratch, long size)
{
    if (size <= 0)
        return size < 0 ? STACK_LOST_WALK_FAILED : STACK_NONE;
    return send_short_record(scratch, RECORD_KERNEL_STACK, (__u64)size / 8);
}

static __always_inline void take_kernel_stack(struct hook hook, struct scratch *scratch)
{
    long size = bpf_get_stack(hook.ctx, scratch->walk.words, KERNEL_STACK_MAX_WORDS * 8, 0);
    scratch->tally.key.kernel_stack = name_kernel_stack(scratch, size);
}

/* At a uprobe or at the end of a system call, the kernel's frames say nothing of the event. */
enum stacks {
    USER_STACK_ONLY,
    BOTH_STACKS,
};

static __always_inline void take_stacks(struct hook hook, struct scratch *scratch, enum stacks stacks)
{
    if (stacks == BOTH_STACKS)
        take_kernel_stack(hook, scratch);
    take_user_stack(hook, scratch);
}

static __always_inline void lose_amount(struct amount amount)
{
    lose_amount_at(LOST_NO_SCRATCH, amount);
}

static __always_inline __u64 hash_stacks(const struct tally *tally)
{
    return hash_word(tally->key.user_stack, tally->key.kernel_stack);
}

/* Counts one occurrence under the current thread's stacks, and returns their hash. */
static __always_inline __u64 record_here(struct hook hook, struct task_struct *task, enum stacks stacks,
                                         struct amount amount)
{
    struct scratch *scratch = scratch_acquire(task);
    if (!scratch) {
        lose_amount(amount);
        return 0;
    }
    take_stacks(hook, scratch, stacks);
    add_amount(&scratch->tally, amount);
    __u64 taken = hash_stacks(&scratch->tally);
    scratch_release(scratch);
    return taken;
}
