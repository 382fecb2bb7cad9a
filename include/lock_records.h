/* What the programs tell of locks. User space joins each wait to the holds that it lasted through. */
#pragma once

#include "include/capture_types.h"
#include "include/lock_sighting.h"

enum thread_activity {
    ACTIVITY_RUNNING,
    ACTIVITY_RUNNABLE,
    ACTIVITY_ASLEEP,
    ACTIVITY_DISK,
    ACTIVITY_LOCK,
    ACTIVITIES,
};

/* A history counts time in ticks of 2^10 ns, which wrap. */
#define ACTIVITY_TICK_SHIFT 10
#define ACTIVITY_BITS 3
#define HISTORY_LEVELS 16
#define HISTORY_FIRST_SHIFT 15

struct activity_checkpoint {
    __u32 ticks[ACTIVITIES]; /* the thread's sums at a change of activity */
    __u32 ended;             /* the ticks of the activity that ended then, above its ACTIVITY_BITS */
};

/* Nobody sees a lock being taken, so at its release a thread must be able to look back by any length of time.
 * Each change of activity is kept at the level of the highest bit of the clock that has changed since the
 * last. So a checkpoint lasts about as long as the activity before it, and they thin out with age. */
struct activity_history {
    __u64 since_ns;
    __u16 activity;           /* since then */
    __u16 last_waited_for_it; /* in a hold's record: the last lock that it waited for was that one */
    __u32 ticks[ACTIVITIES];
    struct activity_checkpoint checkpoints[HISTORY_LEVELS];
};

struct awaited_lock {
    struct futex_wait futex; /* zero for a file */
    struct lock_sighting sighting;
    __u64 space;           /* plus the sighting's address, the lock's key in all processes */
    __u64 first_asleep_ns; /* of a wait that has timed out and begun again, its first start */
    __u64 was_released;    /* that is what ended the wait */
};

#define LOCK_PATH_NAMES 12
#define LOCK_PATH_NAME_BYTES 64

/* RECORD_LOCK_WAIT: a wait, or its part since the last scan of sleepers. Only a file's has the path. */
struct lock_wait_record {
    struct tally tally; /* `started_ns` is that of the whole wait */
    struct awaited_lock lock;
    __u64 from_ns, to_ns;
    __u64 switches; /* of a thread that is still waiting */
    __u32 is_waiting;
    __u32 pid_namespace; /* the inode of the one that the owner's TID is in; 0 for the kernel's own numbers */
    __u32 path_is_whole;
    __u32 path_depth;
    char path[LOCK_PATH_NAMES][LOCK_PATH_NAME_BYTES]; /* innermost first */
};

#define MOST_WANTED_OWNERS 1024

static inline __u64 owner_key(__u32 pid_namespace, __u32 tid)
{
    return (__u64)pid_namespace << 32 | tid;
}

struct hold_span {
    __u64 key;         /* the lock's; in a RECORD_OWNER, the owner_key that was asked for */
    __u64 previous_ns; /* the release before it that woke a thread, or 0 */
    __u64 start_ns;    /* from here on some thread is known to have waited */
    __u64 end_ns;
    __u64 weight;
};

/* RECORD_HOLD: a release that woke a waiter. RECORD_OWNER: a thread that a lock names as its owner. */
struct hold_record {
    struct tally holder; /* its thread and user stack */
    struct hold_span span;
    __u32 is_target;
    __u32 has_history;
    struct activity_history history;
};
