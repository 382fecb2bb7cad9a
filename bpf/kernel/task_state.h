/* The kernel's task states, sorted as /proc and ps show them. It compiles outside BPF too. */
#pragma once

#include "include/capture_types.h"

#define TASK_UNINTERRUPTIBLE 0x2
#define TASK_STOPPED_OR_TRACED 0xc
#define TASK_PARKED 0x40
#define TASK_WAKING 0x200
#define TASK_NOLOAD 0x400
#define TASK_RTLOCK_WAIT 0x1000 /* for a spin lock, which sleeps under PREEMPT_RT */
#define TASK_FROZEN 0x8000

static inline enum wait_state classify_state(__u32 state)
{
    if (state & (TASK_RTLOCK_WAIT | TASK_FROZEN))
        return WAIT_UNINTERRUPTIBLE;
    if (state & TASK_STOPPED_OR_TRACED)
        return WAIT_STOPPED;
    if (state & TASK_UNINTERRUPTIBLE)
        return state & TASK_NOLOAD ? WAIT_IDLE : WAIT_UNINTERRUPTIBLE;
    /* The kernel threads of a CPU that is offline. */
    return state & TASK_PARKED ? WAIT_IDLE : WAIT_INTERRUPTIBLE;
}
