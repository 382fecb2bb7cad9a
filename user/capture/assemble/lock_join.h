/* Joins waits for locks to the holds that they lasted through, and adds the samples of `lock` to a profile.
 *
 * Each moment of a wait goes to the thread that next released the lock, so a convoy's time goes to whoever
 * made it. A moment whose release is still to come is kept for a later window. If that never comes, it goes
 * to the owner that the lock named. Times are on the monotonic clock. */
#pragma once

#include "capture/assemble/activity.h"
#include "profile/model/profile.h"

struct lock_holder {
    stack_id stack; /* its thread as a frame, and then its own; 0 if it is not known */
    struct activity_shares activity;
};

struct waited_lock {
    uint64_t key;
    uint64_t from_ns, to_ns;
    uint64_t first_asleep_ns; /* of the wait that this is a part of */
    struct lock_sighting sighting;
    string_id name;           /* as lock_marker takes it */
    bool was_released;        /* at `to_ns` */
    struct lock_holder owner; /* as the lock named it */
    bool goes_on;             /* past `to_ns` */
};

struct lock_join;

/* The profile must outlive the result. */
struct lock_join *lock_join_create(struct profile *profile);
void lock_join_destroy(struct lock_join *join);
DEFINE_AUTO(lock_join, lock_join_destroy)
size_t lock_join_memory_bytes(const struct lock_join *join);

/* With a history, a thread that came late to a long hold gets what the holder did from then on. */
void lock_join_add_hold(struct lock_join *join, const struct hold_span *span, struct lock_holder holder,
                        const struct activity_history *history);

/* A sampled wait's values are known only at the end of its window. So it is added in two steps, of which the
 * first gives it a number above 0 for the second. That is false if the sample's stack is of no lock. */
uint64_t lock_join_add_wait(struct lock_join *join, const struct waited_lock *wait);
bool lock_join_add_sample(struct lock_join *join, uint64_t number, const struct sample *sample);

/* Before the profile is given that window. */
void lock_join_end_window(struct lock_join *join);
/* No more releases will come. */
void lock_join_finish(struct lock_join *join);
