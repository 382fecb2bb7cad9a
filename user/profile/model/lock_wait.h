/* The samples of `lock` and `wakeup`, which each join two threads in one stack. Outermost first:
 *
 *     lock:    the waiter's frames; the lock; "--"; the holder's thread; its frames; what it did meanwhile
 *     wakeup:  the sleeper's frames; "--"; the waker's process; its thread; its frames
 *
 * The holder's frames are where it released the lock, or where it stood if it never did. A waker's thread is
 * left out if it has its process's name. Markers are told by their names, since folded text keeps no kinds.
 */
#pragma once

#include "profile/model/profile.h"

#define EVENT_NAME_LOCK "lock"

/* In the place of the holder's thread, with nothing after it. So is MARKER_NOT_SAMPLED. */
#define MARKER_HOLDER_NOT_KNOWN "[holder not known]"
/* In the place of the waker's process. */
#define MARKER_INTERRUPT "[interrupt]"
#define MARKER_STILL_ASLEEP "[still asleep]"
/* A waker's thread is "[thread NAME]". */
#define MARKER_THREAD_PREFIX "[thread "

/* In the order of enum thread_activity, which the programs use. */
enum holder_activity {
    HOLDER_RAN,
    HOLDER_WAS_RUNNABLE,
    HOLDER_SLEPT,
    HOLDER_WAITED_FOR_DISK,
    HOLDER_WAITED_FOR_LOCK,
    HOLDER_ACTIVITY_NOT_KNOWN, /* it has no marker: the holder was not profiled */
};

/* NULL for the last. */
const char *holder_activity_marker(enum holder_activity activity);

/* A part of a stack, outermost first. It lasts until a stack is added to the profile. */
struct frame_span {
    const frame_id *frames;
    size_t depth;
};

/* The strings are the profile's. */
struct lock_wait {
    struct frame_span waiter;
    /* "[mutex accounts_lock]", "[monitor of Ledger]"; an import's class, with no brackets; or NULL. */
    const char *lock;
    const char *holder_thread; /* NULL if it is not known, as in every import */
    struct frame_span holder;  /* may be empty */
    enum holder_activity activity;
};

struct lock_wait lock_wait_take_apart(const struct profile *profile, const struct sample *sample);

enum waker_kind {
    WAKER_IS_NOT_KNOWN,
    WAKER_IS_THREAD,
    WAKER_IS_INTERRUPT, /* its frames are the handler's */
    WAKER_IS_AWAITED,   /* the sleeper was still asleep at the end */
};

#define WAKER_THREAD_BYTES 256

struct wakeup {
    struct frame_span sleeper;
    enum waker_kind kind;
    const char *waker_process; /* NULL unless it is a thread */
    /* As its LABEL_THREAD would be. The process's name in recordings that name no thread. */
    char waker_thread[WAKER_THREAD_BYTES];
    struct frame_span waker;
};

/* Also for a stack of EVENT_LONGEST_WAITS. */
struct wakeup wakeup_take_apart(const struct profile *profile, stack_id stack);
