/* Which lock a sleeping thread waits for. */
#pragma once

#include <linux/types.h>

enum lock_kind {
    LOCK_NONE,
    LOCK_UNREAD, /* a futex whose thread was asleep before recording began, so BPF has not seen its memory */
    LOCK_POSSIBLE, /* a futex that is a lock only if the waiter's frames say so */
    LOCK_MUTEX,
    LOCK_FILE,
    LOCK_OF_RUNTIME,
};

/* What else a sleep says of the lock at the sighting's address, even if it is no wait for that. */
enum lock_aside {
    ASIDE_NONE,
    ASIDE_HAS_RELEASED, /* the thread has just done so, and woke nobody */
    ASIDE_NEEDS_NEXT,   /* it waits for a condition of the lock's, and a release is what will wake it */
};

struct lock_sighting {
    __u64 address;   /* the same for all that wait for this lock in the process, and for no other lock */
    __u64 name;      /* for a runtime: whatever it can name the lock by, such as a class */
    __u64 owner;     /* for a runtime: its own word for the thread that has the lock to itself, or 0 */
    __u8 kind;       /* enum lock_kind */
    __u8 aside;      /* enum lock_aside */
    __u16 variety;   /* for a runtime: which of its kinds of lock */
    __u32 owner_tid; /* in the process's own PID namespace; 0 if the lock does not say */
};

/* The system call that a thread sleeps in, and what tells the thread apart in its own memory. */
struct futex_wait {
    __u64 address;
    __u64 thread_pointer;
    __u64 stack_pointer;
    __u32 operation; /* with its flags */
    __u32 value;     /* that it expected there */
    __u64 has_timeout;
};
