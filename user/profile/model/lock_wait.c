#include "profile/model/lock_wait.h"

#include <string.h>

/* An import's name for the lock. */
#define LABEL_CLASS "class"

const char *holder_activity_marker(enum holder_activity activity)
{
    static const char *const markers[] = {
        [HOLDER_RAN] = "[holder ran]",
        [HOLDER_WAS_RUNNABLE] = "[holder waited for a CPU]",
        [HOLDER_SLEPT] = "[holder slept]",
        [HOLDER_WAITED_FOR_DISK] = "[holder waited for a disk]",
        [HOLDER_WAITED_FOR_LOCK] = "[holder waited for a lock]",
        [HOLDER_ACTIVITY_NOT_KNOWN] = NULL,
    };
    return markers[activity];
}

static const char *name_of(const struct profile *profile, frame_id frame)
{
    return profile_string(profile, profile_frame(profile, frame)->name);
}

/* Gives what lies before the first "--", and what lies after it. False if there is none. */
static bool split_stack(const struct profile *profile, stack_id stack, struct frame_span *before,
                        struct frame_span *after)
{
    size_t depth, at = 0;
    const frame_id *frames = profile_stack(profile, stack, &depth);
    while (at < depth && strcmp(name_of(profile, frames[at]), MARKER_WAKER) != 0)
        at++;
    *before = (struct frame_span){frames, at};
    *after = at < depth ? (struct frame_span){frames + at + 1, depth - at - 1} : (struct frame_span){0};
    return at < depth;
}

static const char *take_outermost(const struct profile *profile, struct frame_span *span)
{
    if (!span->depth)
        return NULL;
    span->depth--;
    return name_of(profile, *span->frames++);
}

static enum holder_activity take_activity(const struct profile *profile, struct frame_span *holder)
{
    const char *last = holder->depth ? name_of(profile, holder->frames[holder->depth - 1]) : "";
    enum holder_activity activity = 0;
    while (activity < HOLDER_ACTIVITY_NOT_KNOWN && strcmp(last, holder_activity_marker(activity)) != 0)
        activity++;
    holder->depth -= activity != HOLDER_ACTIVITY_NOT_KNOWN;
    return activity;
}

struct lock_wait lock_wait_take_apart(const struct profile *profile, const struct sample *sample)
{
    struct lock_wait wait = {.activity = HOLDER_ACTIVITY_NOT_KNOWN};
    if (!split_stack(profile, sample->stack, &wait.waiter, &wait.holder)) {
        wait.lock = profile_label(profile, sample->labels, LABEL_CLASS);
        return wait;
    }
    if (wait.waiter.depth)
        wait.lock = name_of(profile, wait.waiter.frames[--wait.waiter.depth]);
    const char *thread = take_outermost(profile, &wait.holder);
    if (!thread || strcmp(thread, MARKER_HOLDER_NOT_KNOWN) == 0 || strcmp(thread, MARKER_NOT_SAMPLED) == 0)
        return wait;
    wait.holder_thread = thread;
    wait.activity = take_activity(profile, &wait.holder);
    return wait;
}

static void take_waker_thread(const struct profile *profile, struct wakeup *wakeup)
{
    const char *name = wakeup->waker.depth ? name_of(profile, wakeup->waker.frames[0]) : "";
    size_t length;
    if (g_str_has_prefix(name, MARKER_THREAD_PREFIX) && g_str_has_suffix(name, "]")) {
        name = take_outermost(profile, &wakeup->waker) + strlen(MARKER_THREAD_PREFIX);
        length = strlen(name) - 1;
    } else {
        name = wakeup->waker_process;
        length = strlen(name);
    }
    const char *end;
    /* A long name is cut between two characters. */
    g_utf8_validate_len(name, MIN(length, sizeof(wakeup->waker_thread) - 1), &end);
    memcpy(wakeup->waker_thread, name, (size_t)(end - name));
}

struct wakeup wakeup_take_apart(const struct profile *profile, stack_id stack)
{
    struct wakeup wakeup = {.kind = WAKER_IS_NOT_KNOWN};
    split_stack(profile, stack, &wakeup.sleeper, &wakeup.waker);
    const char *first = take_outermost(profile, &wakeup.waker);
    if (!first || strcmp(first, NAME_UNKNOWN) == 0)
        return wakeup;
    if (strcmp(first, MARKER_INTERRUPT) == 0) {
        wakeup.kind = WAKER_IS_INTERRUPT;
    } else if (strcmp(first, MARKER_STILL_ASLEEP) == 0) {
        wakeup.kind = WAKER_IS_AWAITED;
    } else {
        wakeup.kind = WAKER_IS_THREAD;
        wakeup.waker_process = first;
        take_waker_thread(profile, &wakeup);
    }
    return wakeup;
}
