/* Exactly timed calls, kept in an ordinary profile so that they survive a recording, a filter and a merge.
 *
 * EVENT_CALLS has a sample for each call path: the count of finished calls and their self time, which draws
 * as a flame graph by time. What cannot be derived from that is in EVENT_CALL_FIGURES, on the same stacks,
 * told apart by LABEL_FIGURE. That event is no choice for -e. */
#pragma once

#include "profile/model/profile.h"

#define EVENT_CALLS "calls"
#define EVENT_CALL_FIGURES "call-figures"
#define LABEL_FIGURE "figure"
#define LABEL_DURATION "duration_ns"

#define FIGURE_TOTAL "total"           /* time: the calls' durations */
#define FIGURE_NESTED "nested"         /* time: the part of the total already counted for recursive calls */
#define FIGURE_UNCLAIMED "unclaimed"   /* count, time: calls whose caller was not seen to finish */
#define FIGURE_MAX "max"               /* LABEL_DURATION: the longest call */
#define FIGURE_BUCKET "bucket"         /* count: calls that took about LABEL_DURATION */
#define FIGURE_EXCEPTIONS "exceptions" /* count: calls that ended by an exception */
#define FIGURE_UNFINISHED "unfinished" /* count: entries with no exit */
#define FIGURE_UNSTARTED "unstarted"   /* count: exits with no entry */

enum {
    CALLS_MAX_DEPTH = 8192
};

struct call_bucket {
    int64_t duration_ns; /* what stands for the bucket: its middle */
    int64_t count;
};

/* The figures of one call path. All but `unfinished` and `unstarted` are of finished calls alone. */
struct call_figures {
    int64_t count;
    int64_t total_ns;
    int64_t self_ns;
    int64_t max_ns;
    const struct call_bucket *buckets; /* in any order, of any widths; without them, no percentiles */
    size_t bucket_count;
    int64_t exceptions;
    int64_t unfinished;
    int64_t unstarted;
    int64_t unclaimed_count, unclaimed_ns; /* the finished calls whose caller was not seen to finish */
};

/* Adds ready-made figures for the last frame of `path` as called through the others. Methods are told apart
 * by name and signature. A path on which the method occurs twice is a recursive call, and its time is not
 * counted again in the method's total. */
void calls_add(struct profile *profile, stack_id path, label_set_id labels,
               const struct call_figures *figures);

/* Pairs the entries and exits of one thread, given in order. Memory follows the number of call paths. */
struct call_thread;

struct call_thread *call_thread_create(struct profile *profile);
void call_thread_destroy(struct call_thread *thread);
DEFINE_AUTO(call_thread, call_thread_destroy)

/* Fails past CALLS_MAX_DEPTH. One method must always be given as the same frame. */
bool call_thread_enter(struct call_thread *thread, frame_id method, int64_t time_ns, GError **error);
/* Ends the innermost open call of the method; those above it are unfinished. With none, it is unstarted. */
void call_thread_exit(struct call_thread *thread, frame_id method, int64_t time_ns, bool by_exception);
/* There is a gap in the record: every open call is unfinished. */
void call_thread_abandon(struct call_thread *thread);
/* Abandons what is open and adds the figures to the profile. Call it once. */
void call_thread_finish(struct call_thread *thread, label_set_id labels);

/* The sum of a counted figure, such as FIGURE_UNFINISHED, over the whole profile. */
int64_t calls_figure_count(const struct profile *profile, const char *figure);
