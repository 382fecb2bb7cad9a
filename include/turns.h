/* What the programs tell user space for the timeline. Times are monotonic. */
#pragma once

#include "include/capture_types.h"

/* A thread's key is a hash of its ID and its start, and is at least STACK_FIRST_HASH. */
enum thread_key {
    THREAD_UNKNOWN,
    THREAD_INTERRUPT,
};

/* Turns that were only added up. */
struct merged_turns {
    __u64 running_ns;
    __u64 blocked_ns;
    __u64 runnable_ns;
    __u64 slices;
};

/* A RECORD_TURN: a thread ran, was blocked, and was runnable until it had a CPU again. Any of the three may
 * take no time. The header's ID is the thread's key. */
struct turn {
    struct thread_identity thread;
    struct merged_turns earlier; /* since the last one that was sent */
    __u64 entered_ns;
    __u64 left_ns;
    __u64 woken_ns;
    __u64 ended_ns;
    __u64 user_stack;
    __u64 kernel_stack;
    __u64 waker;        /* as wakeup's detail */
    __u64 waker_thread; /* a key, which a RECORD_WAKING_THREAD has named */
    __u16 state;        /* enum wait_state */
    __u16 runq;         /* enum runq_detail */
    /* It was under way as the recording ended, and was read while its thread may have gone on. So any other
     * turn goes before it. */
    __u32 is_unfinished;
};

/* A RECORD_TICK: one CPU sample. The header has the thread's key and the time. */
struct timed_sample {
    struct thread_identity thread;
    __u64 user_stack;
    __u64 kernel_stack;
};
