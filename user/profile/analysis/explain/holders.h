/* Who kept others waiting, and what that thread did meanwhile. */
#pragma once

#include "profile/analysis/explain/crowd.h"

#define WORK_WHILE_HOLDING                                                                                   \
    (ACTIVITIES_OF_TIME & ~(ACTIVITY_BIT(LOCKING) | ACTIVITY_BIT(RUNNABLE) | ACTIVITY_BIT(THROTTLED)))

/* Time for which one thread, in one stack, kept others waiting. */
struct hold {
    const char *thread;
    const struct program *program; /* NULL if it is not known */
    struct frame_span frames;
    string_id frame; /* the application's own */
    enum holder_activity activity;
    double amount;
};

struct holds {
    GArray *all; /* of struct hold */
    GStringChunk *names;
};

struct holds holds_create(void);
void holds_clear(struct holds *holds);
/* The holders of a site of ACTIVITY_LOCK_WAIT. For any other, the threads that ended its waits. */
void holds_add_site(struct holds *holds, const struct survey *survey, const struct site *site);
/* The threads in which goroutines unlocked any mutex, and so woke a thread for its next owner. */
void holds_add_go_unlocks(struct holds *holds, const struct survey *survey, const struct program *program);
/* The threads that ran, one of which held the GIL. */
void holds_add_running(struct holds *holds, const struct survey *survey, const struct program *program);

/* The holds that have one frame. */
struct holder {
    struct party party; /* its `words` are NULL if there are none */
    const char *thread; /* the one with most of them; it lasts as long as the holds */
    const struct program *program;
    double all_holders_ns;
    double activities[HOLDER_ACTIVITY_NOT_KNOWN + 1];
};

/* Where `waiters` is not NULL the holds are wake-ups of those sites, and most come from a waiter that only
 * passed the lock on. So the frame is chosen under which most work was done, and else one that is no
 * waiter's. */
struct holder holder_choose(const struct holds *holds, const struct survey *survey, const GPtrArray *waiters);

struct work {
    struct site *site; /* NULL if there is none */
    double amount;
};

/* The time of the holder's pool at a site, under `frame` unless that is 0; and the site that has most of it.
 */
double holder_time_at(const struct survey *survey, const struct holder *holder, const struct site *site,
                      string_id frame);
struct work holder_work(const struct survey *survey, const struct holder *holder, string_id frame,
                        uint32_t activities);
