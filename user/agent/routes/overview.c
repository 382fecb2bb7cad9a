#include "agent/routes/overview.h"

#include <string.h>

#include "base/clock.h"
#include "profile/model/length.h"
#include "profile/views/filter.h"
#include "profile/views/selection.h"
#include "profile/views/where.h"

#define SHORTEST_WINDOW_SECONDS 0.001

enum {
    FEWEST_TIMELINE_WINDOWS = 48,
    MOST_VALUES_OF_A_LABEL = 2000,
};

GBytes *overview_to_bytes(json_t *value)
{
    char *text = json_dumps(value, JSON_COMPACT);
    json_decref(value);
    if (!text)
        g_error("out of memory");
    return g_bytes_new_with_free_func(text, strlen(text), free, text);
}

/* For a second in which the event was recorded; but a level is a mean already. */
static double rate_of(const struct profile *totals, const struct sample *sample, enum measure measure)
{
    if (event_has_trait(profile_event(totals, sample->event)->name, EVENT_IS_LEVEL))
        return (double)sample->values[measure];
    const char *stated = profile_label(totals, sample->labels, RECORDED_SECONDS);
    double seconds = stated ? g_ascii_strtod(stated, NULL)
                            : (double)profile_window(totals, sample->window).duration_ns / NS_PER_S;
    return (double)sample->values[measure] / MAX(seconds, SHORTEST_WINDOW_SECONDS);
}

static json_t *series_json(const struct profile *totals, const char *name, const struct selection *selection)
{
    json_t *values = json_array(), *rates = json_array();
    for (window_id window = 0; window < profile_window_count(totals); window++) {
        json_array_append_new(values, json_null());
        json_array_append_new(rates, json_real(0));
    }
    enum measure measure = selection->event.default_measure;
    size_t count;
    const struct sample *samples = profile_samples(totals, &count);
    for (size_t part = 0; part < selection->part_count; part++) {
        for (size_t i = 0; i < count && !selection->parts[part].is_divisor; i++) {
            if (samples[i].event != selection->parts[part].event)
                continue;
            int64_t sum = json_integer_value(json_array_get(values, samples[i].window));
            sum = add_saturating(sum, samples[i].values[measure]);
            json_array_set_new(values, samples[i].window, json_integer(sum));
            json_t *rate = json_array_get(rates, samples[i].window);
            json_real_set(rate, json_real_value(rate) + rate_of(totals, &samples[i], measure));
        }
    }
    return json_pack("{ss ss ss ss sb sb so so}", "name", name, "title", selection->title, "measure",
                     measure_name(measure), "unit", selection->event.count_unit, "sampled",
                     selection->event.weighted, "level", event_has_trait(name, EVENT_IS_LEVEL), "values",
                     values, "rates", rates);
}

/* In the order in which hearth lists events everywhere, which puts cpu first. */
static int compare_events(const void *a, const void *b)
{
    const char *left = *(char *const *)a, *right = *(char *const *)b;
    uintptr_t left_kind = (uintptr_t)event_kind_find(left), right_kind = (uintptr_t)event_kind_find(right);
    return left_kind == right_kind ? strcmp(left, right) : left_kind < right_kind ? -1 : 1;
}

GBytes *overview_source(const struct source *source, const struct query_request *asked, GError **error)
{
    int64_t latest_unix_ns;
    if (!source->kind->latest(source, &asked->selection, &latest_unix_ns, error))
        return NULL;
    return overview_to_bytes(json_pack("{sb sI sI}", "fleet", source->kind->is_fleet, "latest",
                                       (json_int_t)(latest_unix_ns / NS_PER_MS), "now",
                                       (json_int_t)(clock_unix_ns() / NS_PER_MS)));
}

GBytes *overview_timeline(const struct source *source, const struct query_request *asked, GError **error)
{
    AUTO(profile) totals = source->kind->timeline(source, &asked->selection, FEWEST_TIMELINE_WINDOWS, error);
    if (!totals)
        return NULL;
    json_t *windows = json_array(), *events = json_array();
    for (window_id id = 0; id < profile_window_count(totals); id++) {
        struct window window = profile_window(totals, id);
        json_array_append_new(
            windows, json_pack("[II]", (json_int_t)(window.start_unix_ns / NS_PER_MS),
                               (json_int_t)((window.start_unix_ns + window.duration_ns) / NS_PER_MS)));
    }
    g_auto(GStrv) names = selection_names(totals);
    qsort((void *)names, g_strv_length(names), sizeof(*names), compare_events);
    for (char **name = names; *name; name++) {
        struct selection chosen;
        if (selection_find(totals, *name, &chosen, NULL))
            json_array_append_new(events, series_json(totals, *name, &chosen));
    }
    return overview_to_bytes(json_pack("{sI so so}", "now", (json_int_t)(clock_unix_ns() / NS_PER_MS),
                                       "windows", windows, "events", events));
}

static void note_label(json_t *sets, const char *key, const char *value)
{
    if (!json_object_get(sets, key))
        json_object_set_new(sets, key, json_object());
    json_t *values = json_object_get(sets, key);
    if (json_object_size(values) < MOST_VALUES_OF_A_LABEL)
        json_object_set_new(values, value, json_null());
}

GBytes *overview_labels(const struct source *source, const struct query_request *asked, GError **error)
{
    AUTO(profile) found = source->kind->labels(source, &asked->selection, MOST_VALUES_OF_A_LABEL, error);
    if (!found)
        return NULL;
    g_autoptr(GPtrArray) conditions = where_parse(asked->selection.where);
    json_t *sets = json_object(), *lists = json_object(), *set, *unused;
    for (label_set_id id = 0; id < profile_label_set_count(found); id++) {
        size_t count;
        const struct label *labels = profile_labels(found, id, &count);
        /* A fleet's sets have one label each, and its server has applied the conditions. */
        if (!source->kind->is_fleet && !where_matches(conditions, found, id))
            continue;
        for (size_t i = 0; i < count; i++)
            note_label(sets, profile_string(found, labels[i].key), profile_string(found, labels[i].value));
    }
    const char *key, *value;
    json_object_foreach(sets, key, set)
    {
        json_t *list = json_array();
        json_object_foreach(set, value, unused) json_array_append_new(list, json_string(value));
        json_object_set_new(lists, key, list);
    }
    json_decref(sets);
    return overview_to_bytes(lists);
}
