/* The registers that a task left in user space when it entered the kernel. */
#pragma once

#include "bpf/kernel/tasks.h"
#include "include/capture_types.h"

/* How far above the start of a task's kernel stack they lie. Only the basic build needs it. */
__u64 saved_registers_offset;

static __always_inline const struct pt_regs *task_registers(struct task_struct *task)
{
#ifndef BASIC_BUILD
    return (const struct pt_regs *)bpf_task_pt_regs(task);
#else
    return (const void *)((const char *)TASK_READ(task, stack) + saved_registers_offset);
#endif
}

#if defined(__TARGET_ARCH_x86)

#define USER_64_BIT_CODE_SEGMENT 0x33
#define TS_COMPAT 0x0002
#define BPF_SYSTEM_CALL 321
#define EXECVE_SYSTEM_CALL 59
#define EXECVEAT_SYSTEM_CALL 322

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
    return (long)TASK_READ(registers, orig_ax);
}

static __always_inline bool in_32_bit_system_call(const struct task_struct *task)
{
    return TASK_READ(task, thread_info.status) & TS_COMPAT;
}

/* Still valid when the call returns. */
static __always_inline void system_call_arguments(const struct pt_regs *registers, __u64 arguments[4])
{
    arguments[0] = TASK_READ(registers, di);
    arguments[1] = TASK_READ(registers, si);
    arguments[2] = TASK_READ(registers, dx);
    arguments[3] = TASK_READ(registers, r10);
}

static __always_inline void copy_saved_registers(struct user_registers *to, struct task_struct *task)
{
    const struct pt_regs *from = task_registers(task);
    to->general[0] = TASK_READ(from, ax);
    to->general[1] = TASK_READ(from, dx);
    to->general[2] = TASK_READ(from, cx);
    to->general[3] = TASK_READ(from, bx);
    to->general[4] = TASK_READ(from, si);
    to->general[5] = TASK_READ(from, di);
    to->general[6] = TASK_READ(from, bp);
    to->general[7] = TASK_READ(from, sp);
    to->general[8] = TASK_READ(from, r8);
    to->general[9] = TASK_READ(from, r9);
    to->general[10] = TASK_READ(from, r10);
    to->general[11] = TASK_READ(from, r11);
    to->general[12] = TASK_READ(from, r12);
    to->general[13] = TASK_READ(from, r13);
    to->general[14] = TASK_READ(from, r14);
    to->general[15] = TASK_READ(from, r15);
    to->pc = TASK_READ(from, ip);
    to->thread_pointer = TASK_READ(task, thread.fsbase);
    to->in_system_call = system_call_number(from) >= 0;
}

#elif defined(__TARGET_ARCH_arm64)

#define PSR_MODE32_BIT 0x10
#define TIF_32BIT 22
#define BPF_SYSTEM_CALL 280
#define EXECVE_SYSTEM_CALL 221
#define EXECVEAT_SYSTEM_CALL 281

static __always_inline bool is_64_bit(const struct pt_regs *registers)
{
    return !(TASK_READ(registers, pstate) & PSR_MODE32_BIT);
}

static __always_inline long system_call_number(const struct pt_regs *registers)
{
    return TASK_READ(registers, syscallno);
}

static __always_inline bool in_32_bit_system_call(const struct task_struct *task)
{
    return TASK_READ(task, thread_info.flags) & (1UL << TIF_32BIT);
}

static __always_inline void system_call_arguments(const struct pt_regs *registers, __u64 arguments[4])
{
    arguments[0] = TASK_READ(registers, orig_x0);
    arguments[1] = TASK_READ(registers, regs[1]);
    arguments[2] = TASK_READ(registers, regs[2]);
    arguments[3] = TASK_READ(registers, regs[3]);
}

static __always_inline void copy_saved_registers(struct user_registers *to, struct task_struct *task)
{
    const struct pt_regs *from = task_registers(task);
    /* x0 to x30, sp and pc lie in the same order in both. */
    bpf_probe_read_kernel(to, 33 * sizeof(__u64), from->regs);
    to->thread_pointer = TASK_READ(task, thread.uw.tp_value);
    to->in_system_call = system_call_number(from) >= 0;
}

#endif

/* The instruction that a uprobe's breakpoint has replaced runs in a slot of the kernel's, and belongs where
 * it came from. */
static __always_inline void copy_registers(struct user_registers *to, struct task_struct *task)
{
    const __u64 slot_bytes = 128;
    copy_saved_registers(to, task);
    const struct uprobe_task *probing = bpf_core_field_exists(task->utask) ? TASK_READ(task, utask) : NULL;
    __u64 slot = probing ? TASK_READ(probing, xol_vaddr) : 0;
    if (slot && to->pc - slot < slot_bytes)
        to->pc += TASK_READ(probing, vaddr) - slot;
}

/* The size of a kernel stack, and the gap above the registers, depend on how the kernel was built, and BTF
 * has neither. So they are tried, in a thread that is known to be in the system call that runs a program. */
static __always_inline bool find_saved_registers(void)
{
    struct task_struct *task = current_task();
    for (__u64 stack_bytes = 16 << 10; stack_bytes <= 128 << 10; stack_bytes *= 2) {
        for (__u64 gap = 0; gap <= 16; gap += 16) {
            saved_registers_offset = stack_bytes - gap - bpf_core_type_size(struct pt_regs);
            const struct pt_regs *registers = task_registers(task);
            __u64 arguments[4];
            system_call_arguments(registers, arguments);
            if (system_call_number(registers) == BPF_SYSTEM_CALL && arguments[0] == BPF_PROG_TEST_RUN &&
                is_64_bit(registers))
                return true;
        }
    }
    return false;
}
