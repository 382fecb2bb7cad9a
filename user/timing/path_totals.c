#include "timing/path_totals.h"

#include <inttypes.h>

#include "base/clock.h"
#include "include/call_timing.h"
#include "profile/model/slow_calls.h"
#include "profile/model/timeline.h"

#define MAX_KEPT_STRETCHES 2000

_Static_assert((int)TIMING_SLOWEST_CALLS == SLOWEST_CALLS, "Slowest.java keeps as many too");

struct path {
    uint64_t key, parent_key;
    frame_id function;
    label_set_id labels;
    struct call_figures figures;
    GArray *buckets;
    int64_t callees_ns;
};

struct path_totals {
    struct profile *profile;
    GHashTable *paths;
    GArray *slow_calls;
    int64_t unix_offset_ns;
};

static void destroy_path(void *data)
{
    g_array_unref(((struct path *)data)->buckets);
    g_free(data);
}

struct path_totals *path_totals_create(struct profile *profile)
{
    struct path_totals *totals = g_new(struct path_totals, 1);
    *totals =
        (struct path_totals){profile, g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, destroy_path),
                             g_array_new(FALSE, FALSE, sizeof(struct slow_call)), clock_unix_offset_ns()};
    return totals;
}

void path_totals_destroy(struct path_totals *totals)
{
    if (!totals)
        return;
    g_hash_table_unref(totals->paths);
    g_array_unref(totals->slow_calls);
    g_free(totals);
}

/* The Java agent's numbers come from another process, so they may be anything. */
static int64_t bounded(uint64_t value)
{
    return value > INT64_MAX / 2 ? 0 : (int64_t)value;
}

void path_totals_add_path(struct path_totals *totals, uint64_t key, uint64_t parent_key, frame_id function,
                          label_set_id labels, const struct path_counts *counts)
{
    struct path *path = g_new(struct path, 1);
    *path = (struct path){.key = key, .parent_key = parent_key, .function = function, .labels = labels};
    path->buckets = g_array_new(FALSE, FALSE, sizeof(struct call_bucket));
    path->figures = (struct call_figures){
        .count = bounded(counts->timed),
        .total_ns = bounded(counts->total_ns),
        .self_ns = bounded(counts->self_ns),
        .max_ns = bounded(counts->max_ns),
        .exceptions = bounded(counts->thrown),
        .unfinished = bounded(counts->entered - counts->timed),
    };
    g_hash_table_replace(totals->paths, &path->key, path);
}

void path_totals_add_bucket(struct path_totals *totals, uint64_t key, uint64_t bucket, uint64_t count)
{
    struct path *path = g_hash_table_lookup(totals->paths, &key);
    if (path && count && bucket < DURATION_BUCKETS) {
        struct call_bucket entry = {bounded(duration_bucket_middle_ns(bucket)), bounded(count)};
        g_array_append_val(path->buckets, entry);
    }
}

void path_totals_add_slow_call(struct path_totals *totals, const struct single_call *call)
{
    g_autofree char *tid = call->tid ? g_strdup_printf("%d", call->tid) : NULL;
    label_set_id labels = profile_with_label(totals->profile, call->labels, LABEL_TID, tid);
    labels = profile_with_label(totals->profile, labels, LABEL_THREAD, call->thread_name);
    struct slow_call slow = {
        .method = call->function,
        .labels = profile_with_label(totals->profile, labels, LABEL_CALL_IN, call->task),
        .start_unix_ns = call->start_ns + totals->unix_offset_ns,
        .duration_ns = call->duration_ns,
    };
    g_array_append_val(totals->slow_calls, slow);
}

static struct path *caller_of(const struct path_totals *totals, const struct path *path)
{
    return g_hash_table_lookup(totals->paths, &path->parent_key);
}

/* Callees that finished within a call that did not are no part of the caller's total. Their sum is known
 * exactly; among several callees it is split by their time. */
static void set_unclaimed(struct path *path, const struct path *caller)
{
    int64_t claimed_ns = MAX(caller->figures.total_ns - caller->figures.self_ns, 0);
    if (caller->figures.unfinished == 0 || caller->callees_ns <= claimed_ns)
        return;
    double share = 1 - (double)claimed_ns / (double)caller->callees_ns;
    path->figures.unclaimed_ns = (int64_t)(share * (double)path->figures.total_ns);
    path->figures.unclaimed_count = (int64_t)(share * (double)path->figures.count + 0.5);
}

static void add_to_profile(const struct path_totals *totals, struct path *path, frame_id *frames)
{
    size_t first = CALLS_MAX_DEPTH;
    const struct path *caller = caller_of(totals, path);
    frames[--first] = path->function;
    for (const struct path *at = caller; at && first > 0; at = caller_of(totals, at))
        frames[--first] = at->function;
    if (caller)
        set_unclaimed(path, caller);
    path->figures.buckets = (const struct call_bucket *)path->buckets->data;
    path->figures.bucket_count = path->buckets->len;
    stack_id stack = profile_add_stack(totals->profile, frames + first, CALLS_MAX_DEPTH - first);
    calls_add(totals->profile, stack, path->labels, &path->figures);
}

void path_totals_finish(struct path_totals *totals)
{
    g_autoptr(GList) paths = g_hash_table_get_values(totals->paths);
    for (GList *item = paths; item; item = item->next) {
        struct path *path = item->data, *caller = caller_of(totals, path);
        if (caller)
            caller->callees_ns = add_saturating(caller->callees_ns, path->figures.total_ns);
    }
    g_autofree frame_id *frames = g_new(frame_id, CALLS_MAX_DEPTH);
    for (GList *item = paths; item; item = item->next)
        add_to_profile(totals, item->data, frames);
    slow_calls_choose(totals->slow_calls, totals->profile);
    for (guint i = 0; i < totals->slow_calls->len; i++)
        slow_calls_add(totals->profile, &g_array_index(totals->slow_calls, struct slow_call, i));
}

void path_totals_add_stretch(GArray *stretches, pid_t pid, pid_t tid, int64_t start_ns, int64_t duration_ns)
{
    struct kept_stretch stretch = {pid, tid, {start_ns + clock_unix_offset_ns(), duration_ns}};
    if (tid && stretches->len < MAX_KEPT_STRETCHES)
        g_array_append_val(stretches, stretch);
}

label_set_id path_totals_labels(struct profile *profile, const char *process, int64_t pid)
{
    g_autofree char *number = g_strdup_printf("%" PRId64, pid);
    return profile_with_label(profile, profile_with_label(profile, 0, LABEL_PROCESS, process), LABEL_PID,
                              number);
}
