/* Gives a thread that is off the CPU IDs for its stacks, and user space what it needs to walk them. */
#pragma once

#include "bpf/record/stack_start.h"

static __always_inline __u64 send_32_bit_stack(struct scratch *scratch)
{
    struct record_header *header = &scratch->walk.header;
    header->end = WALK_INCOMPLETE;
    header->stop_reason = STOP_32_BIT;
    header->thread_name = THREAD_NAME_UNREAD;
    return send_words(scratch, RECORD_USER_STACK, STOP_32_BIT, 0);
}

static __always_inline void ask_for_walk(struct sleeper *sleeper, struct scratch *scratch,
                                         struct task_struct *task, __u64 now_ns)
{
    __u64 hash = hash_word(hash_word(scratch->tally.key.thread.process, task->pid), now_ns);
    sleeper->needs_walk = true;
    sleeper->switches = task->nvcsw + task->nivcsw;
    long size = bpf_get_task_stack(task, scratch->walk.words, KERNEL_STACK_MAX_WORDS * 8, 0);
    sleeper->tally.key.kernel_stack = name_kernel_stack(scratch, size);
    sleeper->tally.key.user_stack = STACK_NONE;
    if (!prepare_walk(scratch, task))
        return;
    if (!is_64_bit(task_registers(task))) {
        sleeper->needs_walk = false;
        sleeper->tally.key.user_stack = send_32_bit_stack(scratch);
        return;
    }
    sleeper->tally.key.user_stack = id_from_hash(hash);
    sleeper->stack_top = find_stack_top(scratch);
    export_registers(&sleeper->registers, &scratch->walk);
}
