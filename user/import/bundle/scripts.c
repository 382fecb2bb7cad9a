#include "import/bundle/scripts.h"

#include "base/notice.h"
#include "import/perf/script.h"
#include "profile/model/merge.h"

/* Each is compared with all the others. */
enum {
    MAX_SCRIPTS = 1024
};

struct script {
    char *name;
    struct profile *profile;
    struct perf_extent extent;
    GHashTable *threads; /* from a thread's ID to its struct perf_period within the extent */
    double named_frames; /* in the mean sample */
    bool has_pids;
};

struct bundle_scripts {
    GPtrArray *all;
};

static void script_destroy(void *pointer)
{
    struct script *script = pointer;
    g_free(script->name);
    profile_destroy(script->profile);
    g_array_unref(script->extent.threads);
    g_hash_table_unref(script->threads);
    g_free(script);
}

struct bundle_scripts *bundle_scripts_create(void)
{
    struct bundle_scripts *scripts = g_new(struct bundle_scripts, 1);
    scripts->all = g_ptr_array_new_with_free_func(script_destroy);
    return scripts;
}

void bundle_scripts_destroy(struct bundle_scripts *scripts)
{
    if (!scripts)
        return;
    g_ptr_array_unref(scripts->all);
    g_free(scripts);
}

bool bundle_scripts_is_empty(const struct bundle_scripts *scripts)
{
    return scripts->all->len == 0;
}

static double mean_named_frames(const struct profile *profile)
{
    size_t count, depth;
    const struct sample *samples = profile_samples(profile, &count);
    double named = 0, total = 0;
    for (size_t i = 0; i < count; i++) {
        const frame_id *frames = profile_stack(profile, samples[i].stack, &depth);
        double weight = (double)samples[i].values[MEASURE_COUNT];
        for (size_t at = 0; at < depth; at++)
            named += profile_frame(profile, frames[at])->flags & FRAME_UNNAMED ? 0 : weight;
        total += weight;
    }
    return named / MAX(total, 1);
}

static void index_threads(struct script *script)
{
    for (label_set_id labels = 0; labels < script->extent.threads->len; labels++) {
        struct perf_period *period = &g_array_index(script->extent.threads, struct perf_period, labels);
        const char *tid = profile_label(script->profile, labels, LABEL_TID);
        script->has_pids |= g_strcmp0(tid, profile_label(script->profile, labels, LABEL_PID)) != 0;
        /* Every CPU's idle task has the ID 0. */
        if (!tid || strcmp(tid, "0") == 0 || !period->last_us)
            continue;
        /* A thread has a label set for each name that it has had. */
        const struct perf_period *known = g_hash_table_lookup(script->threads, tid);
        if (known)
            *period = (struct perf_period){MIN(period->first_us, known->first_us),
                                           MAX(period->last_us, known->last_us)};
        g_hash_table_insert(script->threads, (void *)tid, period);
    }
}

bool bundle_scripts_add(struct bundle_scripts *scripts, struct source *member,
                        const struct import_options *options, GError **error)
{
    if (scripts->all->len == MAX_SCRIPTS)
        return fail(error, "the archive has more than %d perf script texts", MAX_SCRIPTS);
    struct script *script = g_new(struct script, 1);
    *script = (struct script){
        .name = g_strdup(source_name(member)),
        .profile = profile_create(),
        .extent.threads = g_array_new(FALSE, TRUE, sizeof(struct perf_period)),
        .threads = g_hash_table_new(g_str_hash, g_str_equal),
    };
    g_ptr_array_add(scripts->all, script);
    if (!perf_script_read(member, options, script->profile, &script->extent, error) ||
        !source_check(member, error)) {
        g_prefix_error(error, "%s: ", script->name);
        return false;
    }
    /* The output of perf report, and of perf script --header-only, begins as perf script's does. */
    if (script->extent.samples == 0) {
        notice("%s is perf's, but holds no samples", script->name);
        g_ptr_array_remove_index(scripts->all, scripts->all->len - 1);
        return true;
    }
    source_report_skipped(member);
    script->named_frames = mean_named_frames(script->profile);
    index_threads(script);
    return true;
}

static bool share_event(const struct profile *a, const struct profile *b)
{
    for (event_id id = 0, same; id < profile_event_count(a); id++) {
        if (profile_find_event(b, profile_event(a, id)->name, &same))
            return true;
    }
    return false;
}

static bool share_thread_time(const struct script *a, const struct script *b)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, a->threads);
    for (void *tid, *value; g_hash_table_iter_next(&iterator, &tid, &value);) {
        const struct perf_period *own = value, *other = g_hash_table_lookup(b->threads, tid);
        if (other && own->first_us <= other->last_us && other->first_us <= own->last_us)
            return true;
    }
    return false;
}

/* Other fields leave the number of samples and their times as they are. A filter leaves some thread's. */
static bool share_samples(const struct script *a, const struct script *b)
{
    struct perf_period own = a->extent.whole, other = b->extent.whole;
    bool may_be_at_once =
        !own.last_us || !other.last_us || (own.first_us == other.first_us && own.last_us == other.last_us);
    return (may_be_at_once && a->extent.samples == b->extent.samples) ||
           (share_event(a->profile, b->profile) && share_thread_time(a, b));
}

static int compare_fullness(const void *left, const void *right)
{
    const struct script *a = *(struct script *const *)left, *b = *(struct script *const *)right;
    if (a->extent.samples != b->extent.samples)
        return a->extent.samples > b->extent.samples ? -1 : 1;
    if (a->named_frames != b->named_frames)
        return a->named_frames > b->named_frames ? -1 : 1;
    return a->has_pids != b->has_pids ? b->has_pids - a->has_pids : strcmp(a->name, b->name);
}

bool bundle_scripts_merge(struct bundle_scripts *scripts, struct profile *into, GError **error)
{
    g_ptr_array_sort(scripts->all, compare_fullness);
    for (guint i = 0; i < scripts->all->len;) {
        struct script **all = (struct script **)scripts->all->pdata;
        guint fuller = 0;
        while (fuller < i && !share_samples(all[i], all[fuller]))
            fuller++;
        if (fuller < i) {
            notice("%s is left out, as it repeats samples of %s", all[i]->name, all[fuller]->name);
            g_ptr_array_remove_index(scripts->all, i);
        } else if (!profile_merge(into, all[i++]->profile, error)) {
            return false;
        }
    }
    return true;
}
