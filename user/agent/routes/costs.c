#include "agent/routes/costs.h"

#include "agent/routes/overview.h"
#include "agent/source/comparison.h"
#include "base/clock.h"
#include "base/notice.h"
#include "process/container.h"

enum {
    MOST_ROWS = 10000,
    MOST_NAMED_HOSTS = 100, /* so that a request can name them all */
};

static json_t *outliers_json(const struct outliers *outliers)
{
    if (!outliers->hosts)
        return json_null();
    json_t *hosts = json_array();
    for (guint i = 0; i < MIN(outliers->hosts->len, MOST_NAMED_HOSTS); i++)
        json_array_append_new(hosts, json_string(outliers->hosts->pdata[i]));
    return json_pack("{sI sf so}", "count", (json_int_t)outliers->hosts->len, "ratio", outliers->ratio,
                     "hosts", hosts);
}

static json_t *cost_json(const struct cost *cost)
{
    return json_pack("{ss sI sf sf so so so}", "value", cost->value, "hosts", (json_int_t)cost->hosts, "rate",
                     cost->rate, "host_rate", cost->host_rate, "before_host_rate",
                     cost->before_host_rate < 0 ? json_null() : json_real(cost->before_host_rate), "dearer",
                     outliers_json(&cost->dearer), "grown", outliers_json(&cost->grown));
}

/* Counts of samples do not compare between hosts that take them at different frequencies, but times do. */
static bool choose_measure(const struct event *event, const char *named, enum measure *measure,
                           GError **error)
{
    if (!named && g_str_equal(event->name, "cpu") && event->measures & MEASURE_BIT(MEASURE_TIME))
        named = measure_name(MEASURE_TIME);
    g_autoptr(GError) cause = NULL;
    return selection_measure(event, named, measure, &cause) || fail_usage(error, "%s", cause->message);
}

static json_t *extent_json(const struct host_totals *totals)
{
    if (!totals || !profile_window_count(totals->profile))
        return json_null();
    struct window extent = profile_time_range(totals->profile);
    return json_pack("[II]", (json_int_t)(extent.start_unix_ns / NS_PER_MS),
                     (json_int_t)(add_saturating(extent.start_unix_ns, extent.duration_ns) / NS_PER_MS));
}

/* As a query of the stacks would, which costs little where there are none. */
static void tell_why_empty(const struct source *source, struct source_query query, const char *event)
{
    char *const events[] = {(char *)event, NULL};
    query.events = events;
    AUTO(profile) profile = source_profile(source, &query, NULL);
    if (!profile)
        return;
    source->kind->tell_of_differences(source, &query, profile);
    if (profile_window_count(profile) && !profile_time_range(profile).duration_ns)
        notice(
            "what was pushed has no length of time, as folded text has none, so only its graph can be shown");
}

GBytes *costs_write(const struct source *source, const struct query_request *asked, GError **error)
{
    struct cost_question question = {asked->by ? asked->by : LABEL_SERVICE,
                                     .event = asked->event ? asked->event : "cpu"};
    if (!g_utf8_validate(question.key, -1, NULL) || !g_utf8_validate(question.event, -1, NULL)) {
        error_set(error, HEARTH_ERROR_USAGE, "the names in by and event must be UTF-8");
        return NULL;
    }
    AUTO(host_totals)
    totals = comparison_totals(source, &asked->selection, question.event, question.key, error);
    AUTO(host_totals)
    before = totals && asked->compares
                 ? comparison_totals(source, &asked->baseline, question.event, question.key, error)
                 : NULL;
    if (!totals || (asked->compares && !before))
        return NULL;
    struct selection selection;
    if (!selection_find(totals->profile, question.event, &selection, NULL))
        selection.event = event_describe(question.event);
    if (!choose_measure(&selection.event, asked->options.view.measure, &question.measure, error))
        return NULL;
    g_autoptr(GArray) costs = costs_find(&question, totals, before);
    if (!costs->len)
        tell_why_empty(source, asked->selection, question.event);
    else
        source->kind->tell_of_differences(source, &asked->selection, totals->profile);
    export_tell_of_sampling(selection.event.weighted ? question.event : "");
    json_t *rows = json_array();
    double rate = 0;
    for (guint i = 0; i < costs->len; i++) {
        rate += g_array_index(costs, struct cost, i).rate;
        if (i < MOST_ROWS)
            json_array_append_new(rows, cost_json(&g_array_index(costs, struct cost, i)));
    }
    return overview_to_bytes(
        json_pack("{ss ss ss ss sb sb so so sf sI so}", "by", question.key, "event", question.event,
                  "measure", measure_name(question.measure), "unit", selection.event.count_unit, "level",
                  event_has_trait(question.event, EVENT_IS_LEVEL), "sampled", selection.event.weighted,
                  "range", extent_json(totals), "before_range", extent_json(before), "rate", rate, "values",
                  (json_int_t)costs->len, "rows", rows));
}
