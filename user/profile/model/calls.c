#include "profile/model/calls.h"

#include <inttypes.h>
#include <string.h>

#include "base/interner.h"

/* Buckets are a sixteenth of a power of two wide, so a percentile is within about 3%. */
enum {
    BUCKET_BITS = 4
};

#define NO_PATH UINT32_MAX

/* A node of the thread's call tree. It is open at most once at a time, so it holds its open call too. */
struct path {
    uint32_t caller;
    frame_id method;
    uint32_t recursion_of; /* the nearest caller that is the same method */
    struct call_figures figures;
    int64_t nested_ns; /* see FIGURE_NESTED */
    GArray *buckets;
    struct {
        int64_t entry_ns, callees_ns, nested_ns;
        uint32_t first_pending; /* callees that finished during this call */
    } open;
    struct {
        int64_t count, total_ns;
        uint32_t next;
    } pending;
};

struct call_thread {
    struct profile *profile;
    struct interner *keys; /* caller and method, numbered like `paths` */
    GArray *paths;
    GHashTable *innermost; /* method to its innermost open path, plus one */
    uint32_t top;
    size_t depth;
};

static void add_figure(struct profile *profile, struct sample sample, const char *figure, int64_t count,
                       int64_t time_ns)
{
    if (!count && !time_ns)
        return;
    sample.labels = profile_with_label(profile, sample.labels, LABEL_FIGURE, figure);
    sample.values[MEASURE_COUNT] = count;
    sample.values[MEASURE_TIME] = time_ns;
    profile_add_sample(profile, &sample);
}

static void add_duration(struct profile *profile, struct sample sample, const char *figure,
                         struct call_bucket bucket)
{
    char text[24];
    g_snprintf(text, sizeof(text), "%" PRId64, bucket.duration_ns);
    sample.labels = profile_with_label(profile, sample.labels, LABEL_DURATION, text);
    add_figure(profile, sample, figure, bucket.count, 0);
}

static void add_path(struct profile *profile, stack_id path, label_set_id labels,
                     const struct call_figures *figures, int64_t nested_ns)
{
    struct event event = event_describe(EVENT_CALLS);
    struct sample sample = {.event = profile_add_event(profile, &event), .stack = path, .labels = labels};
    sample.values[MEASURE_COUNT] = figures->count;
    sample.values[MEASURE_TIME] = figures->self_ns;
    if (figures->count)
        profile_add_sample(profile, &sample);

    event.name = EVENT_CALL_FIGURES;
    sample.event = profile_add_event(profile, &event);
    add_figure(profile, sample, FIGURE_TOTAL, figures->count, figures->total_ns);
    add_figure(profile, sample, FIGURE_NESTED, 0, nested_ns);
    add_figure(profile, sample, FIGURE_UNCLAIMED, figures->unclaimed_count, figures->unclaimed_ns);
    add_figure(profile, sample, FIGURE_EXCEPTIONS, figures->exceptions, 0);
    add_figure(profile, sample, FIGURE_UNFINISHED, figures->unfinished, 0);
    add_figure(profile, sample, FIGURE_UNSTARTED, figures->unstarted, 0);
    if (figures->count)
        add_duration(profile, sample, FIGURE_MAX, (struct call_bucket){figures->max_ns, 1});
    for (size_t i = 0; i < figures->bucket_count; i++)
        add_duration(profile, sample, FIGURE_BUCKET, figures->buckets[i]);
}

void calls_add(struct profile *profile, stack_id path, label_set_id labels,
               const struct call_figures *figures)
{
    size_t depth;
    const frame_id *frames = profile_stack(profile, path, &depth);
    int64_t nested_ns = 0;
    for (size_t i = 0; i + 1 < depth; i++) {
        const struct frame *outer = profile_frame(profile, frames[i]);
        const struct frame *last = profile_frame(profile, frames[depth - 1]);
        if (outer->name == last->name && outer->signature == last->signature)
            nested_ns = figures->total_ns;
    }
    add_path(profile, path, labels, figures, nested_ns);
}

int64_t calls_figure_count(const struct profile *profile, const char *figure)
{
    event_id event;
    if (!profile_find_event(profile, EVENT_CALL_FIGURES, &event))
        return 0;
    size_t count;
    const struct sample *samples = profile_samples(profile, &count);
    int64_t sum = 0;
    for (size_t i = 0; i < count; i++) {
        if (samples[i].event == event &&
            g_strcmp0(profile_label(profile, samples[i].labels, LABEL_FIGURE), figure) == 0)
            sum = add_saturating(sum, samples[i].values[MEASURE_COUNT]);
    }
    return sum;
}

struct call_thread *call_thread_create(struct profile *profile)
{
    struct call_thread *thread = g_new(struct call_thread, 1);
    *thread = (struct call_thread){
        .profile = profile,
        .keys = interner_create(),
        .paths = g_array_new(FALSE, FALSE, sizeof(struct path)),
        .innermost = g_hash_table_new(NULL, NULL),
        .top = NO_PATH,
    };
    return thread;
}

static struct path *path_at(const struct call_thread *thread, uint32_t number)
{
    return &g_array_index(thread->paths, struct path, number);
}

void call_thread_destroy(struct call_thread *thread)
{
    if (!thread)
        return;
    for (uint32_t number = 0; number < thread->paths->len; number++)
        g_array_unref(path_at(thread, number)->buckets);
    g_array_unref(thread->paths);
    g_hash_table_unref(thread->innermost);
    interner_destroy(thread->keys);
    g_free(thread);
}

static uint32_t innermost_open(const struct call_thread *thread, frame_id method)
{
    return GPOINTER_TO_UINT(g_hash_table_lookup(thread->innermost, GUINT_TO_POINTER(method))) - 1;
}

static void set_innermost_open(struct call_thread *thread, frame_id method, uint32_t number)
{
    g_hash_table_insert(thread->innermost, GUINT_TO_POINTER(method), GUINT_TO_POINTER(number + 1));
}

static uint32_t find_callee(struct call_thread *thread, frame_id method)
{
    const uint32_t key[] = {thread->top, method};
    uint32_t number = interner_add(thread->keys, key, sizeof(key));
    if (number == thread->paths->len) {
        struct path path = {
            .caller = thread->top,
            .method = method,
            .recursion_of = innermost_open(thread, method),
            .buckets = g_array_new(FALSE, FALSE, sizeof(struct call_bucket)),
        };
        g_array_append_val(thread->paths, path);
    }
    return number;
}

bool call_thread_enter(struct call_thread *thread, frame_id method, int64_t time_ns, GError **error)
{
    if (thread->depth == CALLS_MAX_DEPTH)
        return fail(error, "calls nest deeper than the limit of %d; are exits traced too?", CALLS_MAX_DEPTH);
    thread->top = find_callee(thread, method);
    thread->depth++;
    set_innermost_open(thread, method, thread->top);
    struct path *path = path_at(thread, thread->top);
    path->open.entry_ns = time_ns;
    path->open.callees_ns = path->open.nested_ns = 0;
    path->open.first_pending = NO_PATH;
    return true;
}

/* Closes the innermost open call. `known_ns` is how much of it has been counted already, for it or for its
 * callees, and `own_ns` how much has been counted for its method. */
static void pop(struct call_thread *thread, bool finished, int64_t known_ns, int64_t own_ns)
{
    struct path *path = path_at(thread, thread->top);
    for (uint32_t number = path->open.first_pending; number != NO_PATH;) {
        struct path *callee = path_at(thread, number);
        if (!finished) {
            callee->figures.unclaimed_count += callee->pending.count;
            callee->figures.unclaimed_ns += callee->pending.total_ns;
        }
        callee->pending.count = callee->pending.total_ns = 0;
        number = callee->pending.next;
    }
    if (path->caller != NO_PATH)
        path_at(thread, path->caller)->open.callees_ns += known_ns;
    if (path->recursion_of != NO_PATH)
        path_at(thread, path->recursion_of)->open.nested_ns += own_ns;
    set_innermost_open(thread, path->method, path->recursion_of);
    thread->top = path->caller;
    thread->depth--;
}

static void abandon_above(struct call_thread *thread, uint32_t number)
{
    while (thread->top != number) {
        struct path *path = path_at(thread, thread->top);
        path->figures.unfinished++;
        pop(thread, false, path->open.callees_ns, path->open.nested_ns);
    }
}

void call_thread_abandon(struct call_thread *thread)
{
    abandon_above(thread, NO_PATH);
}

static void count_in_bucket(GArray *buckets, int64_t duration_ns)
{
    int dropped_bits = (int)g_bit_storage((gulong)duration_ns) - 1 - BUCKET_BITS;
    if (dropped_bits > 0)
        duration_ns = (duration_ns >> dropped_bits << dropped_bits) + (INT64_C(1) << (dropped_bits - 1));
    guint low = 0, high = buckets->len;
    while (low < high) {
        guint middle = (low + high) / 2;
        if (g_array_index(buckets, struct call_bucket, middle).duration_ns < duration_ns)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == buckets->len || g_array_index(buckets, struct call_bucket, low).duration_ns != duration_ns)
        g_array_insert_vals(buckets, low, &(struct call_bucket){duration_ns, 0}, 1);
    g_array_index(buckets, struct call_bucket, low).count++;
}

void call_thread_exit(struct call_thread *thread, frame_id method, int64_t time_ns, bool by_exception)
{
    uint32_t number = innermost_open(thread, method);
    if (number == NO_PATH) {
        number = find_callee(thread, method);
        path_at(thread, number)->figures.unstarted++;
        return;
    }
    abandon_above(thread, number);
    struct path *path = path_at(thread, number);
    int64_t duration_ns = MAX(time_ns - path->open.entry_ns, path->open.callees_ns);
    path->figures.count++;
    path->figures.exceptions += by_exception;
    path->figures.total_ns += duration_ns;
    path->figures.self_ns += duration_ns - path->open.callees_ns;
    path->figures.max_ns = MAX(path->figures.max_ns, duration_ns);
    path->nested_ns += path->open.nested_ns;
    count_in_bucket(path->buckets, duration_ns);
    if (path->caller != NO_PATH) {
        struct path *caller = path_at(thread, path->caller);
        if (path->pending.count++ == 0) {
            path->pending.next = caller->open.first_pending;
            caller->open.first_pending = number;
        }
        path->pending.total_ns += duration_ns;
    }
    pop(thread, true, duration_ns, duration_ns);
}

void call_thread_finish(struct call_thread *thread, label_set_id labels)
{
    call_thread_abandon(thread);
    /* An exit with no entry may stand one deeper than any entry. */
    g_autofree frame_id *frames = g_new(frame_id, CALLS_MAX_DEPTH + 1);
    for (uint32_t number = 0; number < thread->paths->len; number++) {
        size_t first = CALLS_MAX_DEPTH + 1;
        for (uint32_t at = number; at != NO_PATH; at = path_at(thread, at)->caller)
            frames[--first] = path_at(thread, at)->method;
        struct path *path = path_at(thread, number);
        path->figures.buckets = (const struct call_bucket *)path->buckets->data;
        path->figures.bucket_count = path->buckets->len;
        add_path(thread->profile,
                 profile_add_stack(thread->profile, frames + first, CALLS_MAX_DEPTH + 1 - first), labels,
                 &path->figures, path->nested_ns);
    }
}
