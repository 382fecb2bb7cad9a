/* The slowest single calls of timed methods, and what their threads did meanwhile. They are figures of
 * EVENT_CALL_FIGURES (calls.h), so they too survive a recording, a filter and a merge.
 *
 * A call is a sample of FIGURE_SLOW, with the method as its stack and its length as its time. Its labels are
 * its process and thread, and LABEL_CALL_START. A part of it is a sample of FIGURE_PART with those labels and
 * LABEL_STATE. Its stack is the thread's, with its waker as in `wakeup` where that is known, and last the
 * method. */
#pragma once

#include "profile/model/calls.h"
#include "profile/model/lock_wait.h"

#define FIGURE_SLOW "slow"
#define FIGURE_PART "part"
#define LABEL_CALL_START "call_start" /* Unix nanoseconds */
/* A call in a task may change threads, and shares them with others. Its thread is the one that it ended in.
 */
#define LABEL_CALL_IN "call_in"
#define CALL_IN_GOROUTINE "goroutine"
#define CALL_IN_VIRTUAL_THREAD "virtual thread"
#define LABEL_WAKER_TID "waker_tid" /* of a part */

enum {
    SLOWEST_CALLS = 5 /* of each method */
};

enum call_state {
    CALL_RUNNING,
    CALL_RUNNABLE,
    CALL_THROTTLED, /* runnable, while its cgroup was at its CPU limit */
    CALL_BLOCKED,
    CALL_PAUSED,  /* by its JVM; the stack is the pause's kind and cause */
    CALL_UNKNOWN, /* what the other parts leave of the call's length */
    CALL_STATES,
};

const char *call_state_name(enum call_state state);

struct call_part {
    enum call_state state;
    struct wakeup stacks;  /* the `sleeper` is the call's thread, whatever its state */
    const char *waker_tid; /* or NULL */
    int64_t duration_ns;
};

struct slow_call {
    frame_id method;
    label_set_id labels;
    window_id window;
    int64_t start_unix_ns;
    int64_t duration_ns;
};

/* `call->labels` need not have the start yet. */
void slow_calls_add(struct profile *profile, const struct slow_call *call);
/* `call->labels` may have LABEL_WAKER_TID too. */
void slow_calls_add_part(struct profile *profile, const struct slow_call *call, enum call_state state,
                         const frame_id *frames, size_t depth, int64_t duration_ns);

/* Leaves the SLOWEST_CALLS of each method in an array of struct slow_call, by method and the slowest first.
 */
void slow_calls_choose(GArray *calls, const struct profile *profile);

/* The profile's calls, as slow_calls_choose leaves them. */
GArray *slow_calls_list(const struct profile *profile);

/* The profile's parts, for slow_call_parts. */
GHashTable *slow_calls_index_parts(const struct profile *profile);
/* An array of struct call_part, the longest first, that add up to the call's length; or an empty one. */
GArray *slow_call_parts(GHashTable *index, const struct profile *profile, const struct slow_call *call);
