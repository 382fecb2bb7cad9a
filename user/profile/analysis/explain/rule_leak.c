/* Memory that grows steadily. What is taken at the start, at one stroke, or by a cache that has filled, does
 * not.
 */
#include <string.h>

#include "base/clock.h"
#include "profile/analysis/explain/rules.h"

#define KIB 1024.0
#define MIB (1024 * KIB)
#define FEWEST_WINDOWS 4
#define LEAST_BYTES_PER_S KIB
/* Go lets its heap reach 4 MiB before it first collects. */
#define LEAST_GO_BYTES (8 * MIB)
/* The growth must be this much of what there is at the end. */
#define LEAST_PART_OF_LEVEL 0.05
/* The level is read at a quarter of the time, at its end, and half way between. */
#define FIRST_MARK 0.25

/* The first that shows growth is told of. */
static const struct gauge {
    const char *event;
    const char *what;
    double least_bytes;
    bool is_by_place;
    bool is_flow; /* its samples are what was added, and say nothing of what was given back */
} gauges[] = {
    {"inuse", "memory that it has not freed", MIB / 2, .is_by_place = true},
    {"heap", "heap that its collections leave in use", 4 * MIB, .is_by_place = false},
    {"faults", "resident memory", 2 * MIB, .is_by_place = true, .is_flow = true},
};

struct point {
    window_id window;
    int64_t end_unix_ns;
};

struct series {
    const struct gauge *gauge;
    event_id event;
    GPtrArray *samples; /* of the program */
    GArray *points;     /* one for each window that has any of the event, in order of time */
    guint *point_of;    /* by window */
    int64_t start_unix_ns;
};

static int compare_points(const void *left, const void *right)
{
    const struct point *a = left, *b = right;
    return (a->end_unix_ns > b->end_unix_ns) - (a->end_unix_ns < b->end_unix_ns);
}

static void series_clear(struct series *series)
{
    g_array_unref(series->points);
    g_free(series->point_of);
}

static void find_windows(struct series *series, const struct survey *survey)
{
    uint32_t count = profile_window_count(survey->profile);
    series->point_of = g_new0(guint, count + 1);
    FOR_EACH(struct sample, sample, series->samples)
        series->point_of[sample->window] = 1;
    series->start_unix_ns = INT64_MAX;
    for (window_id id = 0; id < count; id++) {
        struct window window = profile_window(survey->profile, id);
        if (!series->point_of[id] && !series->gauge->is_flow)
            continue;
        struct point point = {id, .end_unix_ns = add_saturating(window.start_unix_ns, window.duration_ns)};
        g_array_append_val(series->points, point);
        series->start_unix_ns = MIN(series->start_unix_ns, window.start_unix_ns);
    }
    g_array_sort(series->points, compare_points);
    for (guint i = 0; i < series->points->len; i++)
        series->point_of[g_array_index(series->points, struct point, i).window] = i;
}

static bool counts(const struct series *series, const struct survey *survey, const struct sample *sample)
{
    return !series->gauge->is_flow ||
           !(place_of_stack(survey->places, sample->stack)->signs & SIGN_COLLECTED_HEAP);
}

static string_id frame_of(const struct series *series, const struct survey *survey,
                          const struct sample *sample)
{
    return series->gauge->is_by_place ? place_of_stack(survey->places, sample->stack)->frame : 0;
}

static double time_of(const struct series *series, guint point)
{
    return (double)g_array_index(series->points, struct point, point).end_unix_ns -
           (double)series->start_unix_ns;
}

/* What the slower of its two rates would have added over the whole time. Each level is the least from then
 * on, so that garbage which a later collection frees is no growth. */
static double steady_growth(const struct series *series, double *levels)
{
    guint last = series->points->len - 1, marks[3] = {0, 0, last};
    for (guint i = 1; i <= last && series->gauge->is_flow; i++)
        levels[i] += levels[i - 1];
    for (guint i = last; i-- > 0;)
        levels[i] = MIN(levels[i], levels[i + 1]);
    double length_ns = time_of(series, last);
    while (time_of(series, marks[0]) < FIRST_MARK * length_ns * 0.99)
        marks[0]++;
    while (marks[1] < last - 1 && time_of(series, marks[1]) < (1 + FIRST_MARK) / 2 * length_ns)
        marks[1]++;
    double growth = levels[last];
    for (int i = 1; i < 3; i++) {
        double time_ns = time_of(series, marks[i]) - time_of(series, marks[i - 1]);
        growth =
            time_ns > 0 ? MIN(growth, (levels[marks[i]] - levels[marks[i - 1]]) / time_ns * length_ns) : 0;
    }
    return growth >= LEAST_PART_OF_LEVEL * levels[last] ? growth : 0;
}

struct growth {
    string_id frame;
    double bytes;
    double of_all; /* the growth of all places that grow */
};

static struct growth find_growth(const struct series *series, const struct survey *survey)
{
    g_autoptr(GHashTable) totals = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    FOR_EACH(struct sample, sample, series->samples) {
        void *frame = GUINT_TO_POINTER(frame_of(series, survey, sample));
        double *total = g_hash_table_lookup(totals, frame);
        if (!total)
            g_hash_table_insert(totals, frame, total = g_new0(double, 1));
        *total += (double)sample->values[MEASURE_BYTES];
    }
    g_autoptr(GHashTable) levels = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    FOR_EACH(struct sample, sample, series->samples) {
        void *frame = GUINT_TO_POINTER(frame_of(series, survey, sample));
        if (*(double *)g_hash_table_lookup(totals, frame) < series->gauge->least_bytes ||
            !counts(series, survey, sample))
            continue;
        double *row = g_hash_table_lookup(levels, frame);
        if (!row)
            g_hash_table_insert(levels, frame, row = g_new0(double, series->points->len));
        row[series->point_of[sample->window]] += (double)sample->values[MEASURE_BYTES];
    }
    struct growth most = {0};
    GHashTableIter places;
    g_hash_table_iter_init(&places, levels);
    for (void *key, *row; g_hash_table_iter_next(&places, &key, &row);) {
        string_id frame = GPOINTER_TO_UINT(key);
        double bytes = (double)whole_amount(steady_growth(series, row));
        most.of_all += bytes;
        if (bytes > most.bytes ||
            (bytes == most.bytes &&
             strcmp(profile_string(survey->profile, frame), profile_string(survey->profile, most.frame)) < 0))
            most = (struct growth){frame, bytes, most.of_all};
    }
    return most;
}

/* Pages that are mapped, touched and unmapped over and over fault just as a leak does. The growth is the
 * whole target's, so what other programs touched may be theirs. */
static bool has_stayed_resident(const struct survey *survey, const struct series *series, double bytes)
{
    double of_others = (double)profile_total(survey->profile, series->event, MEASURE_BYTES);
    FOR_EACH(struct sample, sample, series->samples)
        of_others -= (double)sample->values[MEASURE_BYTES];
    if (survey_fact(survey, FACT_RESIDENT_GROWTH) - of_others < bytes / 2)
        return false;
    FOR_EACH(struct sample, sample, series->samples) {
        struct frame_span stack = places_frames(survey->places, sample->stack);
        if (stack.depth && profile_frame(survey->profile, stack.frames[0])->runtime == RUNTIME_GO)
            return bytes >= LEAST_GO_BYTES;
    }
    return true;
}

static struct party find_taker(const struct series *series, const struct survey *survey,
                               const struct program *program, string_id frame)
{
    AUTO(crowd) crowd = crowd_create(survey, program);
    FOR_EACH(struct sample, sample, series->samples) {
        const char *thread = profile_label(survey->profile, sample->labels, LABEL_THREAD);
        if (frame_of(series, survey, sample) == frame)
            crowd_add_named(crowd, thread ? thread : "", places_frames(survey->places, sample->stack),
                            (double)sample->values[MEASURE_BYTES]);
    }
    return crowd_party(crowd);
}

static void add_leak(struct inquiry *inquiry, const struct program *program, const struct series *series,
                     struct growth growth, double least_load)
{
    const struct survey *survey = inquiry->survey;
    bool by_place = series->gauge->is_by_place;
    g_autoptr(GPtrArray) allocators = program_sites(program, ACTIVITY_BIT(BYTES_ALLOCATED));
    AUTO_PARTY party = by_place || !allocators->len
                           ? find_taker(series, survey, program, growth.frame)
                           : party_of_sites(survey, (struct site **)allocators->pdata, 1);
    double allocated = party.amount, length_ns = time_of(series, series->points->len - 1);
    party.amount = growth.bytes;
    party.share = growth.bytes / growth.of_all;
    struct draft *draft = draft_add(inquiry, FINDING_LEAK, program, &party);
    draft->finding.measure = MEASURE_BYTES;
    draft->cost_ns = least_load * survey->duration_ns * survey->hosts;
    draft_set_evidence(draft, series->gauge->event, by_place ? party.shown.frame : NULL);
    draft->finding.evidence.measure = series->gauge->is_flow ? measure_name(MEASURE_BYTES) : NULL;
    draft_say(draft, "%s steadily gained %s of %s (%s a minute)", say_program(inquiry, program),
              say_size(inquiry, growth.bytes), series->gauge->what,
              say_size(inquiry, growth.bytes / length_ns * 60 * NS_PER_S));
    if (party.place.frame && by_place)
        draft_say(draft, ", %s%s", series->gauge->is_flow ? "first touched" : "allocated",
                  say_place(inquiry, &party.place, false));
    else if (party.place.frame)
        draft_say(draft, ". It allocates most (%s)%s",
                  say_percent(inquiry, allocated / program->totals[ACTIVITY_BYTES_ALLOCATED]),
                  say_place(inquiry, &party.place, false));
    draft_say(draft, ". That is a leak, or a cache that is still filling.");
}

void rule_leak(struct inquiry *inquiry, const struct program *program, double least_load)
{
    const struct survey *survey = inquiry->survey;
    for (const struct gauge *gauge = gauges; gauge < gauges + G_N_ELEMENTS(gauges); gauge++) {
        event_id event;
        if (!profile_find_event(survey->profile, gauge->event, &event))
            continue;
        g_autoptr(GPtrArray) samples = g_ptr_array_new();
        FOR_EACH(struct sample, sample, program->memory_samples) {
            if (sample->event == event)
                g_ptr_array_add(samples, sample);
        }
        __attribute__((cleanup(series_clear))) struct series series = {
            gauge, event, samples, .points = g_array_new(FALSE, FALSE, sizeof(struct point))};
        if (samples->len)
            find_windows(&series, survey);
        double length_ns =
            series.points->len >= FEWEST_WINDOWS ? time_of(&series, series.points->len - 1) : 0;
        if (length_ns <= 0 || length_ns < survey->duration_ns / 2)
            continue;
        struct growth growth = find_growth(&series, survey);
        if (growth.bytes >= MAX(gauge->least_bytes, LEAST_BYTES_PER_S * length_ns / NS_PER_S) &&
            (!gauge->is_flow || has_stayed_resident(survey, &series, growth.bytes))) {
            add_leak(inquiry, program, &series, growth, least_load);
            return;
        }
    }
}
