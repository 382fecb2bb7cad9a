/* Whether the current task has merely lent its CPU to an interrupt, told without taking a stack. */
#pragma once

#include "bpf/kernel/registers.h"

#if defined(__TARGET_ARCH_x86)

/* The count of interrupts is a per-CPU variable, whose address only a kernel with all its symbols gives. But
 * a tracepoint's context lies on the stack in use, and handlers have stacks of their own, unless they have
 * interrupted user space. A page fault looks like one of those. */
static __always_inline bool is_in_interrupt(const void *ctx)
{
    struct task_struct *task = current_task();
    const struct pt_regs *registers = task_registers(task);
    __u64 stack = (__u64)BPF_CORE_READ(task, stack), place = 0, top = 0;
    /* Copied, since the verifier allows no arithmetic on these pointers. */
    const void *pointers[2] = {ctx, registers};
    bpf_probe_read_kernel(&place, sizeof(place), &pointers[0]);
    bpf_probe_read_kernel(&top, sizeof(top), &pointers[1]);
    if (place - stack >= top - stack)
        return true;
    return !(TASK_READ(task, flags) & (PF_KTHREAD | PF_IO_WORKER | PF_EXITING)) &&
           system_call_number(registers) < 0;
}

#elif defined(__TARGET_ARCH_arm64)

/* SOFTIRQ_OFFSET, HARDIRQ_MASK and NMI_MASK. */
#define SERVING_INTERRUPT 0xff0100

static __always_inline bool is_in_interrupt(const void *ctx)
{
    return TASK_READ(current_task(), thread_info.preempt_count) & SERVING_INTERRUPT;
}

#endif
