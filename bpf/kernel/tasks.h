/* The current task, and reading from tasks. A pointer whose type the verifier knows is read directly, but
 * before Linux 5.11 the current task comes only as a number. */
#pragma once

#include "bpf/kernel/atomics.h"

#ifndef BASIC_BUILD

static __always_inline struct task_struct *current_task(void)
{
    return bpf_get_current_task_btf();
}

/* A member of a task that may be the current one, or of what was read from such a task in this way. */
#define TASK_READ(pointer, member) ((pointer)->member)

#else

static __always_inline struct task_struct *current_task(void)
{
    return (struct task_struct *)bpf_get_current_task();
}

#define TASK_READ(pointer, member) READ_THROUGH(NUMBERED(member_, __COUNTER__), (pointer)->member)
#define NUMBERED(name, number) PASTED(name, number)
#define PASTED(name, number) name##number
#define READ_THROUGH(copy, member)                                                                           \
    ({                                                                                                       \
        typeof(((void)0, member)) copy;                                                                      \
        bpf_probe_read_kernel(&copy, sizeof(copy), &member);                                                 \
        copy;                                                                                                \
    })

#endif

/* Of a pointer from TASK_READ: a number that no other pointer has. */
static __always_inline __u64 task_pointer_as_number(const void *pointer)
{
#ifndef BASIC_BUILD
    return address_as_number(pointer);
#else
    return (__u64)pointer;
#endif
}

/* The task's name as two words. */
static __always_inline void read_task_name(const struct task_struct *task, __u64 words[2])
{
#ifndef BASIC_BUILD
    words[0] = ((const __u64 *)task->comm)[0];
    words[1] = ((const __u64 *)task->comm)[1];
#else
    bpf_probe_read_kernel(words, sizeof(task->comm), task->comm);
#endif
}

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct task_struct___5_13 {
    long state;
};

struct cfs_rq___5_17 {
    __u64 throttled_clock_task_time;
};
#pragma clang attribute pop

/* Only for a task that the program was given. */
static __always_inline __u32 task_state(const struct task_struct *task)
{
    if (bpf_core_field_exists(task->__state))
        return task->__state;
    return ((const struct task_struct___5_13 *)task)->state;
}

/* In sched_switch, the state with which the task asked to leave. Before Linux 5.18 there is only its state by
 * now, which a waker may have changed. */
static __always_inline __u32 state_at_switch(const __u64 *ctx)
{
    if (kernel_has(FEATURE_SWITCH_STATE))
        return ((const volatile __u64 *)ctx)[3];
    return task_state(TRACEPOINT_ARGUMENT(const struct task_struct *, 1));
}

/* For how long a cgroup's run queue has been throttled in all. */
#define THROTTLED_NS(read, queue)                                                                            \
    (bpf_core_field_exists((queue)->throttled_clock_pelt_time)                                               \
         ? read(queue, throttled_clock_pelt_time)                                                            \
         : read((const struct cfs_rq___5_17 *)(queue), throttled_clock_task_time))
