/* What the BPF program that times native calls shares with user space. The Java agent counts in the same way.
 *
 * Figures are kept for each call path. Recursion is folded, so that paths stay few: a call goes back to the
 * nearest step of its path with the same caller and callee, if that step and all after it only repeat earlier
 * steps. No function and no pair of caller and callee leaves the path by that, so a call's path still tells
 * whether its time lies within another call of the same function. */
#pragma once

#include <linux/types.h>

/* What a probe stands for. Several may meet at one address. */
enum probe_flag {
    PROBE_ENTER = 1 << 0,
    PROBE_LEAVE = 1 << 1,    /* a return instruction: it ends the calls that began with this stack pointer */
    PROBE_RETURNED = 1 << 2, /* a return probe, which fires once the return has been made */
    PROBE_THROW = 1 << 3,
    PROBE_CATCH = 1 << 4,
    PROBE_GO = 1 << 5,
    /* These describe the function that is entered. */
    PROBE_LOOPS = 1 << 6,     /* it jumps back to its first instruction, which is no new call */
    PROBE_JUMPS_OUT = 1 << 7, /* it may end in a tail call */
    PROBE_DIVERTED = 1 << 8,  /* a return probe replaces its return address */
};

enum {
    TIMING_MAX_FUNCTIONS = 1 << 16,
    TIMING_MAX_PATHS = 1 << 16,
    TIMING_MAX_OPEN_CALLS = 1 << 17,
    TIMING_MAX_BUCKETS = 1 << 17,
    TIMING_MAX_PROCESSES = 1 << 12,
    TIMING_SLOWEST_CALLS = 5,
    TIMING_MAX_SLOW_CALLS = 1 << 15,
};

/* A probe's cookie. */
union probe_meaning {
    struct {
        __u16 flags;
        __u16 function;
        __u32 pid;
    };
    __u64 cookie;
};

/* Keyed by a hash of the parent's key and the function. An outermost call's parent is the PID. */
struct timed_path {
    __u64 parent;
    __u64 folds_to; /* if not 0, the path that takes this one's calls */
    __u32 pid;
    __u32 function;
    __u32 caller; /* the parent's function, or NO_CALLER */
    __u32 repeats;
    __u64 entered, timed, thrown;
    __u64 total_ns, self_ns, max_ns;
};
#define NO_CALLER 0xffffffff

struct timed_bucket {
    __u64 path;
    __u64 bucket;
};

struct slow_call_key {
    __u64 function;
    __u64 duration_ns; /* or a little more, if another call took just as long */
};

/* One of a function's slowest calls. The thread is the one that it ended in. */
struct timed_call {
    __u64 start_ns, duration_ns;
    __u32 pid, tid;
    __u64 flags; /* enum probe_flag, of its entry */
    char thread_name[16];
};

/* Each power of two is cut into 32 steps, so a bucket's middle is within 1.6% of what it holds. */
enum {
    DURATION_STEP_BITS = 5,
    DURATION_STEPS = 1 << DURATION_STEP_BITS,
    DURATION_BUCKETS = (64 - DURATION_STEP_BITS) * DURATION_STEPS,
};

static inline __u64 duration_bucket(__u64 duration_ns)
{
    __u64 shift = 0;
    for (int bits = 32; bits > 0; bits /= 2) {
        if (duration_ns >> shift >> bits >= DURATION_STEPS)
            shift += bits;
    }
    return shift * DURATION_STEPS + (duration_ns >> shift);
}

static inline __u64 duration_bucket_middle_ns(__u64 bucket)
{
    __u64 shift = bucket < DURATION_STEPS ? 0 : bucket / DURATION_STEPS - 1;
    return ((bucket - shift * DURATION_STEPS) << shift) + ((1ULL << shift) >> 1);
}
