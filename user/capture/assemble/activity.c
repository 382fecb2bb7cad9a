#include "capture/assemble/activity.h"

#include <glib.h>

/* A lock is free for a moment before its waiter is woken, in which another may take it and fall asleep. */
#define LONGEST_RELEASE_TICKS 200

struct activity_ticks {
    uint64_t of[ACTIVITIES];
    uint64_t asleep_before;
    uint64_t sum;
};

static void add_ticks(struct activity_ticks *ticks, uint32_t activity, uint64_t count)
{
    if (activity >= ACTIVITIES)
        return;
    ticks->of[activity] += count;
    ticks->sum += count;
}

static uint64_t ticks_between(uint64_t from_ns, uint64_t to_ns)
{
    return to_ns > from_ns ? (to_ns >> ACTIVITY_TICK_SHIFT) - (from_ns >> ACTIVITY_TICK_SHIFT) : 0;
}

/* Of the activity that ended at the checkpoint, as much as is left of the length. */
static void add_ended(struct activity_ticks *ticks, const struct activity_checkpoint *checkpoint,
                      uint64_t length, bool was_free, bool last_waited_for_it)
{
    uint32_t activity = checkpoint->ended % (1 << ACTIVITY_BITS);
    uint64_t whole = checkpoint->ended >> ACTIVITY_BITS, left = length - ticks->sum;
    bool came_before_its_wait = last_waited_for_it && ticks->of[ACTIVITY_LOCK] && whole >= left;
    if (came_before_its_wait ||
        (was_free && activity > ACTIVITY_RUNNABLE && whole > left + LONGEST_RELEASE_TICKS)) {
        ticks->asleep_before = left;
        ticks->sum = length;
    } else {
        add_ticks(ticks, activity, MIN(whole, left));
    }
}

struct activity_shares activity_between(const struct activity_history *history, uint64_t start_ns,
                                        uint64_t end_ns, bool was_free)
{
    uint64_t length = MAX(ticks_between(start_ns, end_ns), 1);
    struct activity_ticks present = {0};
    add_ticks(&present, history->activity, CLAMP(ticks_between(history->since_ns, end_ns), 1, length));
    struct activity_ticks best = present;
    for (size_t level = 0; level < HISTORY_LEVELS; level++) {
        const struct activity_checkpoint *checkpoint = &history->checkpoints[level];
        struct activity_ticks since = present;
        for (uint32_t activity = 0; activity < ACTIVITIES; activity++)
            add_ticks(&since, activity, history->ticks[activity] - checkpoint->ticks[activity]);
        if (since.sum > length)
            continue;
        add_ended(&since, checkpoint, length, was_free, history->last_waited_for_it);
        if (since.sum > best.sum)
            best = since;
    }
    /* Then a release has gone unseen, since no thread holds a lock that it waits for. */
    if (history->last_waited_for_it) {
        best.asleep_before += best.of[ACTIVITY_LOCK];
        best.of[ACTIVITY_LOCK] = 0;
    }
    struct activity_shares shares = {.asleep_before = (float)best.asleep_before / (float)best.sum};
    for (size_t activity = 0; best.sum && activity < ACTIVITIES; activity++)
        shares.of[activity] = (float)best.of[activity] / (float)best.sum;
    return shares;
}
