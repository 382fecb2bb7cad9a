/* The registers that a task left in user space when it entered the kernel. */
#pragma once

#include "bpf/kernel/types.h"
#include "include/capture_types.h"

static __always_inline const struct pt_regs *task_registers(struct task_struct *task)
{
    return (const struct pt_regs *)bpf_task_pt_regs(task);
}

#if defined(__TARGET_ARCH_x86)

#define USER_64_BIT_CODE_SEGMENT 0x33
#define TS_COMPAT 0x0002

/* Later kernels hold the segment in 16 bits, so it is read by its neighbour's place. */
static __always_inline bool is_64_bit(const struct pt_regs *registers)
{
    __u16 segment = 0;
    bpf_probe_read_kernel(&segment, sizeof(segment), (const char *)&registers->ip + 8);
    return segment == USER_64_BIT_CODE_SEGMENT;
}

/* Negative outside a system call. */
static __always_inline long system_call_number(const struct pt_regs *registers)
{
    return (long)registers->orig_ax;
}

static __always_inline bool in_32_bit_system_call(const struct task_struct *task)
{
    return task->thread_info.status & TS_COMPAT;
}

/* Still valid when the call returns. */
static __always_inline void system_call_arguments(const struct pt_regs *registers, __u64 arguments[4])
{
    arguments[0] = registers->di;
    arguments[1] = registers->si;
    arguments[2] = registers->dx;
    arguments[3] = registers->r10;
}

static __always_inline void copy_saved_registers(struct user_registers *to, struct task_struct *task)
{
    const struct pt_regs *from = task_registers(task);
    to->general[0] = from->ax;
    to->general[1] = from->dx;
    to->general[2] = from->cx;
    to->general[3] = from->bx;
    to->general[4] = from->si;
    to->general[5] = from->di;
    to->general[6] = from->bp;
    to->general[7] = from->sp;
    to->general[8] = from->r8;
    to->general[9] = from->r9;
    to->general[10] = from->r10;
    to->general[11] = from->r11;
    to->general[12] = from->r12;
    to->general[13] = from->r13;
    to->general[14] = from->r14;
    to->general[15] = from->r15;
    to->pc = from->ip;
    to->thread_pointer = task->thread.fsbase;
    to->in_system_call = system_call_number(from) >= 0;
}

#elif defined(__TARGET_ARCH_arm64)

#define PSR_MODE32_BIT 0x10
#define TIF_32BIT 22

static __always_inline bool is_64_bit(const struct pt_regs *registers)
{
    return !(registers->pstate & PSR_MODE32_BIT);
}

static __always_inline long system_call_number(const struct pt_regs *registers)
{
    return registers->syscallno;
}

static __always_inline bool in_32_bit_system_call(const struct task_struct *task)
{
    return task->thread_info.flags & (1UL << TIF_32BIT);
}

static __always_inline void system_call_arguments(const struct pt_regs *registers, __u64 arguments[4])
{
    arguments[0] = registers->orig_x0;
    arguments[1] = registers->regs[1];
    arguments[2] = registers->regs[2];
    arguments[3] = registers->regs[3];
}

static __always_inline void copy_saved_registers(struct user_registers *to, struct task_struct *task)
{
    const struct pt_regs *from = task_registers(task);
    /* x0 to x30, sp and pc lie in the same order in both. */
    bpf_probe_read_kernel(to, 33 * sizeof(__u64), from->regs);
    to->thread_pointer = task->thread.uw.tp_value;
    to->in_system_call = system_call_number(from) >= 0;
}

#endif

/* The instruction that a uprobe's breakpoint has replaced runs in a slot of the kernel's, and belongs where
 * it came from. */
static __always_inline void copy_registers(struct user_registers *to, struct task_struct *task)
{
    const __u64 slot_bytes = 128;
    copy_saved_registers(to, task);
    if (!bpf_core_field_exists(task->utask) || !task->utask)
        return;
    const struct uprobe_task *probing = task->utask;
    if (probing->xol_vaddr && to->pc - probing->xol_vaddr < slot_bytes)
        to->pc += probing->vaddr - probing->xol_vaddr;
}
