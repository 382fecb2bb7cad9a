#include "profile/views/filter.h"

#include <string.h>

#include "base/interner.h"
#include "profile/model/timeline.h"
#include "profile/model/timeline_copy.h"
#include "profile/views/idle.h"
#include "profile/views/where.h"

#define MARKER_HIDDEN "[hidden]"

/* What is known of a frame, a stack or a label set; each is judged once. */
enum verdict {
    JUDGED = 1,
    INCLUDED = 2,
    EXCLUDED = 4,
    IDLE = 8,
    RUNNABLE = 16, /* a goroutine that has been woken, though it still has the stack of its wait */
};

struct sieve {
    const struct filter *filter;
    const struct profile *profile;
    const struct naming *naming;
    struct idle_judge *idle;
    bool tries_whole_stacks;
    GString *name;
    uint8_t *frames, *stacks, *label_sets;
    const GPtrArray *conditions;
};

bool filter_add_pattern(GPtrArray **patterns, const char *pattern, GError **error)
{
    g_autoptr(GError) cause = NULL;
    GRegex *regex = g_utf8_validate(pattern, -1, NULL) ? g_regex_new(pattern, 0, 0, &cause) : NULL;
    if (!regex)
        return fail_usage(error, "'%s' is not a regular expression (%s)", pattern,
                          cause ? cause->message : "it is not UTF-8");
    if (!*patterns)
        *patterns = g_ptr_array_new_with_free_func((GDestroyNotify)g_regex_unref);
    g_ptr_array_add(*patterns, regex);
    return true;
}

bool filter_add_where(struct filter *filter, const char *condition, GError **error)
{
    AUTO(condition) parsed = condition_parse(condition, error);
    if (!parsed)
        return false;
    if (!filter->where)
        filter->where = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(filter->where, g_strdup(condition));
    return true;
}

void filter_clear(struct filter *filter)
{
    g_clear_pointer(&filter->include, g_ptr_array_unref);
    g_clear_pointer(&filter->exclude, g_ptr_array_unref);
    g_clear_pointer(&filter->where, g_ptr_array_unref);
}

bool filter_keeps_all(const struct filter *filter)
{
    return !filter->include && !filter->exclude && !filter->where && !filter->hide_idle &&
           !filter->hide_kernel && !filter->hide_native && !filter->from_ns && !filter->to_ns;
}

static bool spans_frames(const GRegex *regex)
{
    return strchr(g_regex_get_pattern(regex), ';') != NULL;
}

static bool any_spans_frames(const GPtrArray *patterns)
{
    for (guint i = 0; patterns && i < patterns->len; i++) {
        if (spans_frames(patterns->pdata[i]))
            return true;
    }
    return false;
}

static bool any_matches(const GPtrArray *patterns, const char *text, bool is_whole_stack)
{
    for (guint i = 0; patterns && i < patterns->len; i++) {
        if ((!is_whole_stack || spans_frames(patterns->pdata[i])) &&
            g_regex_match(patterns->pdata[i], text, 0, NULL))
            return true;
    }
    return false;
}

static unsigned judge_text(const struct sieve *sieve, const char *text, bool is_whole_stack)
{
    return (any_matches(sieve->filter->include, text, is_whole_stack) ? INCLUDED : 0) |
           (any_matches(sieve->filter->exclude, text, is_whole_stack) ? EXCLUDED : 0);
}

static unsigned judge_stack(struct sieve *sieve, stack_id id)
{
    if (sieve->stacks[id])
        return sieve->stacks[id];
    unsigned verdict = JUDGED | (sieve->idle && idle_judge_stack(sieve->idle, id) ? IDLE : 0);
    size_t depth;
    const frame_id *frames = profile_stack(sieve->profile, id, &depth);
    for (size_t i = 0; i < depth; i++) {
        if (!sieve->frames[frames[i]]) {
            name_frame(sieve->name, sieve->profile, frames[i], sieve->naming);
            sieve->frames[frames[i]] = JUDGED | judge_text(sieve, sieve->name->str, false);
        }
        verdict |= sieve->frames[frames[i]];
    }
    return sieve->stacks[id] = verdict;
}

static unsigned judge_labels(struct sieve *sieve, label_set_id id)
{
    if (sieve->label_sets[id])
        return sieve->label_sets[id];
    unsigned verdict = JUDGED | (where_matches(sieve->conditions, sieve->profile, id) ? 0 : EXCLUDED);
    if (g_strcmp0(profile_label(sieve->profile, id, LABEL_STATE), TASK_STATE_RUNNABLE) == 0)
        verdict |= RUNNABLE;
    if (name_process(sieve->name, sieve->profile, id, sieve->naming))
        verdict |= judge_text(sieve, sieve->name->str, false);
    if (name_thread(sieve->name, sieve->profile, id, sieve->naming))
        verdict |= judge_text(sieve, sieve->name->str, false);
    return sieve->label_sets[id] = verdict;
}

static void join_name(GString *line, const GString *name)
{
    if (line->len)
        g_string_append_c(line, ';');
    g_string_append_len(line, name->str, (gssize)name->len);
}

static unsigned judge_whole_stack(struct sieve *sieve, const struct sample *sample)
{
    g_autoptr(GString) line = g_string_new(NULL);
    if (name_process(sieve->name, sieve->profile, sample->labels, sieve->naming))
        join_name(line, sieve->name);
    if (name_thread(sieve->name, sieve->profile, sample->labels, sieve->naming))
        join_name(line, sieve->name);
    size_t depth;
    const frame_id *frames = profile_stack(sieve->profile, sample->stack, &depth);
    for (size_t i = 0; i < depth; i++) {
        name_frame(sieve->name, sieve->profile, frames[i], sieve->naming);
        join_name(line, sieve->name);
    }
    return judge_text(sieve, line->str, true);
}

static bool passes(struct sieve *sieve, const struct sample *sample)
{
    unsigned verdict = judge_stack(sieve, sample->stack) | judge_labels(sieve, sample->labels);
    if (sieve->tries_whole_stacks && !(verdict & EXCLUDED))
        verdict |= judge_whole_stack(sieve, sample);
    if ((verdict & (IDLE | RUNNABLE)) == IDLE &&
        event_has_trait(profile_event(sieve->profile, sample->event)->name, EVENT_IS_WAIT))
        return false;
    return !(verdict & EXCLUDED) && (!sieve->filter->include || (verdict & INCLUDED));
}

#define WINDOW_DROPPED UINT32_MAX

/* The number in `into` of each window of `from`. */
static window_id *copy_windows(const struct filter *filter, struct profile *into, const struct profile *from)
{
    window_id *numbers = g_new0(window_id, profile_window_count(from) + 1);
    int64_t start_ns = profile_time_range(from).start_unix_ns;
    for (window_id id = 0; id < profile_window_count(from); id++) {
        struct window window = profile_window(from, id);
        int64_t middle_ns = add_saturating(window.start_unix_ns, window.duration_ns / 2);
        bool kept = (!filter->from_ns || middle_ns >= add_saturating(start_ns, filter->from_ns)) &&
                    (!filter->to_ns || middle_ns < add_saturating(start_ns, filter->to_ns));
        numbers[id] = kept ? profile_add_window(into, window) : WINDOW_DROPPED;
    }
    return numbers;
}

struct window filter_time_range(const struct filter *filter, const struct profile *profile)
{
    AUTO(profile) kept = profile_create();
    g_free(copy_windows(filter, kept, profile));
    return profile_time_range(kept);
}

static void copy_description(struct profile *into, const struct profile *from)
{
    for (event_id id = 0; id < profile_event_count(from); id++)
        profile_add_event(into, profile_event(from, id));
    size_t count;
    const struct label *facts = profile_labels(from, profile_facts(from), &count);
    for (size_t i = 0; i < count; i++)
        profile_set_fact(into, profile_string(from, facts[i].key), profile_string(from, facts[i].value));
}

/* By label set: whether no set of its thread matches. So a lane is also kept by the labels that only its
 * samples have, and by an earlier name. */
static bool *find_dropped_threads(const GPtrArray *where, const struct profile *profile)
{
    uint32_t count = profile_label_set_count(profile);
    g_autoptr(GPtrArray) conditions = where_parse(where);
    AUTO(interner) threads = interner_create();
    g_autofree uint32_t *thread_of = g_new(uint32_t, count);
    g_autofree bool *is_kept = g_new0(bool, count);
    for (label_set_id id = 0; id < count; id++) {
        /* A profile has each string once. */
        const char *const thread[] = {profile_label(profile, id, LABEL_PID),
                                      profile_label(profile, id, LABEL_TID)};
        thread_of[id] = interner_add(threads, thread, sizeof(thread));
        is_kept[thread_of[id]] |= where_matches(conditions, profile, id);
    }
    bool *dropped = g_new(bool, count);
    for (label_set_id id = 0; id < count; id++)
        dropped[id] = !is_kept[thread_of[id]];
    return dropped;
}

/* Patterns leave it whole, since a thread's slices must still follow one another. */
static void copy_timeline(const struct filter *filter, struct profile *into, const struct profile *from,
                          struct copier *copier)
{
    if (!profile_timeline(from))
        return;
    g_autofree bool *dropped = filter->where ? find_dropped_threads(filter->where, from) : NULL;
    struct window stretch = {add_saturating(profile_time_range(from).start_unix_ns, filter->from_ns),
                             filter->to_ns ? filter->to_ns - filter->from_ns : INT64_MAX};
    timeline_copy(
        into, from,
        (struct timeline_copying){copier, filter->from_ns || filter->to_ns ? &stretch : NULL, dropped, NULL});
}

/* These facts are of the whole target, and would be charged to the part that is left. */
static void forget_counters(const struct filter *filter, struct profile *kept)
{
    bool drops_work = filter->where || filter->include || filter->exclude;
    if (drops_work)
        profile_set_fact(kept, FACT_NEIGHBOURS_PERCENT, NULL);
    if (drops_work || filter->from_ns || filter->to_ns)
        profile_set_fact(kept, FACT_THROTTLED_PERCENT, NULL);
}

/* For copier_replace_frames: `none` takes the place of each frame that is hidden. */
static GPtrArray *find_hidden_frames(const struct filter *filter, const struct profile *profile, GArray *none)
{
    GPtrArray *replacements = g_ptr_array_new();
    for (frame_id id = 0; id < profile_frame_count(profile); id++) {
        enum frame_style style = frame_style_of(profile_frame(profile, id));
        bool is_hidden = (filter->hide_kernel && style == STYLE_KERNEL) ||
                         (filter->hide_native && (style == STYLE_NATIVE || style == STYLE_CPP));
        g_ptr_array_add(replacements, is_hidden ? none : NULL);
    }
    return replacements;
}

/* A stack of which no frame is left is not an unknown one, as it would seem without a process at its root. */
static stack_id copy_stack(struct profile *kept, struct copier *copier, stack_id stack, label_set_id labels)
{
    stack_id copy = copier_stack(copier, stack);
    if (copy || !stack || profile_label(kept, labels, LABEL_PROCESS))
        return copy;
    frame_id marker = profile_add_named_frame(kept, MARKER_HIDDEN, FRAME_MARKER);
    return profile_add_stack(kept, &marker, 1);
}

struct profile *filter_apply(const struct filter *filter, const struct profile *profile,
                             const struct naming *naming)
{
    struct profile *kept = profile_create();
    copy_description(kept, profile);
    forget_counters(filter, kept);
    g_autofree window_id *windows = copy_windows(filter, kept, profile);
    g_autoptr(GArray) no_frames = g_array_new(FALSE, FALSE, sizeof(frame_id));
    g_autoptr(GPtrArray) hidden = find_hidden_frames(filter, profile, no_frames);
    AUTO(copier) copier = copier_create(kept, profile);
    copier_replace_frames(copier, hidden);
    AUTO(idle_judge) idle = filter->hide_idle ? idle_judge_create(profile) : NULL;
    g_autoptr(GString) name = g_string_new(NULL);
    g_autofree uint8_t *frames = g_malloc0(profile_frame_count(profile));
    g_autofree uint8_t *stacks = g_malloc0(profile_stack_count(profile));
    g_autofree uint8_t *label_sets = g_malloc0(profile_label_set_count(profile));
    bool tries_whole_stacks = any_spans_frames(filter->include) || any_spans_frames(filter->exclude);
    g_autoptr(GPtrArray) conditions = where_parse(filter->where);
    struct sieve sieve = {filter, profile, naming, idle,       tries_whole_stacks,
                          name,   frames,  stacks, label_sets, conditions};

    size_t count;
    const struct sample *samples = profile_samples(profile, &count);
    for (size_t i = 0; i < count; i++) {
        struct sample sample = samples[i];
        if (windows[sample.window] == WINDOW_DROPPED || !passes(&sieve, &sample))
            continue;
        sample.labels = copier_labels(copier, sample.labels);
        sample.stack = copy_stack(kept, copier, sample.stack, sample.labels);
        sample.window = windows[sample.window];
        profile_add_sample(kept, &sample);
    }
    copy_timeline(filter, kept, profile, copier);
    return kept;
}
