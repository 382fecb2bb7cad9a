/* Where a walk of a task's user stack begins, and how far the stack can reach. */
#pragma once

#include "bpf/kernel/registers.h"
#include "bpf/record/scratch.h"
#include "bpf/unwind/in_kernel.h"
#include "bpf/unwind/native.h"

/* A thread's stack ends at its thread pointer, and a program's first where the kernel began it. A child of
 * fork keeps that of the thread that forked. */
static __always_inline void find_own_stack_end(struct scratch *scratch, struct task_struct *task)
{
    struct user_registers *registers = &scratch->walk.registers;
    bool is_first = !(TASK_READ(task, flags) & PF_FORKNOEXEC) ||
                    registers->general[REGISTER_SP] > registers->thread_pointer;
    registers->own_stack_end = is_first ? scratch->stack_limit : registers->thread_pointer;
}

/* False for a task with no user stack: a kernel thread, one that has given up its memory on the way out, and
 * one between the two programs of an exec. */
static __always_inline bool prepare_walk(struct scratch *scratch, struct task_struct *task)
{
    const struct mm_struct *mm = TASK_READ(task, mm);
    if (!mm || TASK_READ(task, flags) & (PF_KTHREAD | PF_IO_WORKER) || !TASK_READ(mm, start_code))
        return false;
    scratch->walk.mm = (__u64)mm;
    scratch->walk.diverted_returns = 0;
    if (bpf_core_field_exists(task->utask) && TASK_READ(task, utask)) {
        scratch->walk.diverted_returns = (__u64)BPF_CORE_READ(task, utask, return_instances);
        scratch->walk.return_trampoline = BPF_CORE_READ(mm, uprobes_state.xol_area, vaddr);
    }
    scratch->walk.pid = scratch->tally.key.thread.pid;
    scratch->stack_limit = TASK_READ(mm, start_stack);
    copy_registers(&scratch->walk.registers, task);
    find_own_stack_end(scratch, task);
    return scratch->walk.registers.pc != 0;
}

/* For a walk in user space, which cannot look up where the thread's own stack began at this moment. */
static __always_inline void export_registers(struct user_registers *to, struct walk *walk)
{
    walk->registers.own_stack_start = own_stack_start(walk);
    bpf_probe_read_kernel(to, sizeof(*to), &walk->registers);
}

/* The outermost byte that can belong to the stack: glibc keeps a thread's own data just above it. */
SCRATCH_FUNCTION(scratch, __u64, find_stack_top, struct scratch *scratch)
{
    if (!scratch)
        return 0;
    __u64 sp = scratch->walk.registers.general[REGISTER_SP];
    __u64 thread_pointer = scratch->walk.registers.thread_pointer;
    __u64 top = find_mapping_end(&scratch->walk, sp);
    if (thread_pointer > sp && thread_pointer < top)
        top = thread_pointer;
    if (scratch->stack_limit >= sp && scratch->stack_limit < top)
        top = scratch->stack_limit + 8;
    return top;
}
