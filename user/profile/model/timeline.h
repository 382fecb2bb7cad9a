/* The timeline: what each thread did when. A recording that has waits has one; see profile_timeline. Its
 * stacks and label sets are those of its profile, and its times are Unix nanoseconds.
 *
 * A lane is one thread, or one process's pauses. Its slices are in order of time and never overlap. In a
 * thread's lane each begins where the last one ended, for as long as the thread was recorded. A lane with no
 * slices only names a waker. Two lanes may have the same labels. */
#pragma once

#include "profile/model/profile.h"

/* The bounds. Past the first, the shortest slices merge; past the second, neighbouring ticks do. */
#define TIMELINE_MAX_SLICES 200000
#define TIMELINE_MAX_TICKS 100000
#define TIMELINE_MAX_LANES 50000
/* No slice of this length merges while a shorter one still can. */
#define TIMELINE_LONG_SLICE_NS 10000000
/* No time is later, so that sums and differences of two cannot overflow. */
#define TIMELINE_LAST_NS (INT64_MAX / 2)

#define MARKER_MERGED "[merged slices]"
#define THREAD_OF_PAUSES "[pauses]"

typedef uint32_t lane_id;
#define NO_WAKER UINT32_MAX              /* it is not known, or the wait has not ended */
#define INTERRUPT_WAKER (UINT32_MAX - 1) /* such as a timer's or a device's */

/* Stored in recordings: add at the end. */
enum slice_state {
    SLICE_LOST, /* the news of this time never came */
    SLICE_MERGED,
    SLICE_RUNNING,
    SLICE_RUNNABLE,
    SLICE_THROTTLED, /* runnable, while its cgroup was at its CPU limit */
    SLICE_INTERRUPTIBLE,
    SLICE_UNINTERRUPTIBLE,
    SLICE_IDLE,
    SLICE_STOPPED,
    SLICE_PAUSE, /* a runtime stopped the world; the stack has the kind and the cause */
    SLICE_STATES,
};

static inline bool slice_is_blocked(enum slice_state state)
{
    return state >= SLICE_INTERRUPTIBLE && state <= SLICE_STOPPED;
}

static inline bool slice_is_runnable(enum slice_state state)
{
    return state == SLICE_RUNNABLE || state == SLICE_THROTTLED;
}

/* "running"; of a blocked one, its label `state`. */
const char *slice_state_name(enum slice_state state);

/* How a slice's time was spent. What its duration has beyond their sum is lost, or is a pause. */
struct slice_times {
    int64_t running_ns;
    int64_t runnable_ns;
    int64_t blocked_ns;
};

struct slice {
    int64_t start_unix_ns;
    int64_t duration_ns;
    /* These two are given only for SLICE_MERGED. For others, timeline_add_slice fills them in. */
    struct slice_times times;
    uint32_t count;       /* of the slices that it stands for */
    uint32_t state;       /* enum slice_state */
    stack_id stack;       /* where it waited, or 0. A running slice has ticks instead. */
    stack_id waker_stack; /* outermost first, without the waker's name; or 0 */
    lane_id waker;        /* what ended a blocked slice, at its end. NO_WAKER for any other slice. */
};

static inline int64_t slice_end_ns(const struct slice *slice)
{
    return slice->start_unix_ns + slice->duration_ns;
}

/* A CPU sample. */
struct tick {
    int64_t time_unix_ns;
    stack_id stack;
    uint32_t count; /* of the samples that it stands for */
};

/* What a timeline lacks. */
struct timeline_losses {
    int64_t threads;    /* that came after TIMELINE_MAX_LANES others */
    int64_t long_waits; /* that were merged, as they came faster than they could be read */
    int64_t ticks;
};

struct timeline;

/* NULL if the profile has none. */
const struct timeline *profile_timeline(const struct profile *profile);
/* Makes an empty one if there is none. */
struct timeline *profile_edit_timeline(struct profile *profile);

/* For the profile. */
struct timeline *timeline_create(void);
void timeline_destroy(struct timeline *timeline);

/* A thread's labels are process, pid, thread and tid. A lane of pauses has no tid, and THREAD_OF_PAUSES as
 * its thread. Lanes count from 0. Past their bound the result is NO_WAKER, which the adding functions ignore.
 */
lane_id timeline_add_lane(struct timeline *timeline, label_set_id labels);
void timeline_set_labels(struct timeline *timeline, lane_id lane, label_set_id labels);
label_set_id timeline_labels(const struct timeline *timeline, lane_id lane);
uint32_t timeline_lane_count(const struct timeline *timeline);

/* Each goes at the end of its lane. What a slice has before that end is cut off, and an empty one is dropped,
 * as is a tick that is earlier than the last. Up to twice the bounds may gather before timeline_bound. */
void timeline_add_slice(struct timeline *timeline, lane_id lane, struct slice slice);
void timeline_add_tick(struct timeline *timeline, lane_id lane, struct tick tick);
/* Merges until there are no more than these, or until each lane has just one. */
void timeline_bound(struct timeline *timeline, size_t max_slices, size_t max_ticks);

/* What a caller will want to know of a thread, such as the time of a slow call. */
struct kept_stretch {
    int64_t pid, tid;
    struct window window;
};
/* In place of the last list. Slices that lie in these stretches, in their threads' lanes and their processes'
 * pauses, merge last. Before them go those of the last TIMELINE_RECENT_NS, of which the caller may not know
 * yet.
 */
void timeline_keep(struct profile *profile, const struct kept_stretch *stretches, size_t count);
#define TIMELINE_RECENT_NS INT64_C(2000000000)

/* Valid until the timeline changes. */
const struct slice *timeline_slices(const struct timeline *timeline, lane_id lane, size_t *count);
const struct tick *timeline_ticks(const struct timeline *timeline, lane_id lane, size_t *count);
/* Those that lie in the stretch, in whole or in part. */
const struct slice *timeline_slices_in(const struct timeline *timeline, lane_id lane, struct window stretch,
                                       size_t *count);
const struct tick *timeline_ticks_in(const struct timeline *timeline, lane_id lane, struct window stretch,
                                     size_t *count);
/* The part of a slice that is in the stretch. A merged one's times shrink in proportion. */
struct slice slice_cut(struct slice slice, struct window stretch);

struct timeline_losses timeline_losses(const struct timeline *timeline);
void timeline_add_losses(struct timeline *timeline, struct timeline_losses losses);
