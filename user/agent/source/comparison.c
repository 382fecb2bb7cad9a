#include "agent/source/comparison.h"

#include <string.h>

#include "base/clock.h"
#include "profile/model/length.h"

/* The length of the key in KEY=PATTERN or KEY!=PATTERN. */
static size_t key_length(const char *condition)
{
    size_t length = strcspn(condition, "=");
    return length - (length && condition[length - 1] == '!');
}

static bool has_key(const char *condition, const char *key, size_t length)
{
    return key_length(condition) == length && strncmp(condition, key, length) == 0;
}

static bool is_replaced(const char *condition, const GPtrArray *replacements)
{
    for (guint i = 0; replacements && i < replacements->len; i++) {
        if (has_key(replacements->pdata[i], condition, key_length(condition)))
            return true;
    }
    return false;
}

GPtrArray *comparison_where(const GPtrArray *where, const GPtrArray *replacements, const char *rest_key,
                            GError **error)
{
    g_autoptr(GPtrArray) result = g_ptr_array_new_with_free_func(g_free);
    bool keeps = false, drops = false;
    for (guint i = 0; where && i < where->len; i++) {
        const char *condition = where->pdata[i];
        if (rest_key && has_key(condition, rest_key, strlen(rest_key))) {
            bool is_negated = condition[strlen(rest_key)] == '!';
            *(is_negated ? &drops : &keeps) = true;
            g_ptr_array_add(result,
                            g_strconcat(rest_key, is_negated ? "" : "!", strchr(condition, '='), NULL));
        } else if (!is_replaced(condition, replacements)) {
            g_ptr_array_add(result, g_strdup(condition));
        }
    }
    if (rest_key && keeps == drops) {
        error_set(error, HEARTH_ERROR_USAGE,
                  "the rest of %s needs conditions on it with either = or !=", rest_key);
        return NULL;
    }
    for (guint i = 0; replacements && i < replacements->len; i++)
        g_ptr_array_add(result, g_strdup(replacements->pdata[i]));
    return g_steal_pointer(&result);
}

struct host_totals *comparison_totals(const struct source *source, const struct source_query *query,
                                      const char *event, const char *key, GError **error)
{
    const char *const events[] = {PRESENCE_EVENTS, event, NULL};
    struct source_query wider = *query;
    wider.events = (char *const *)events;
    return source->kind->totals(source, &wider, event, key, error);
}

struct weight {
    struct coverage coverage;
    double amount; /* seconds on all hosts; but hosts for a level, which is a mean over time already */
};

static bool weigh(const struct source *source, const char *event, struct comparison_side side,
                  struct weight *weight, GError **error)
{
    AUTO(host_totals) totals = comparison_totals(source, side.query, event, NULL, error);
    if (!totals)
        return false;
    struct coverage coverage = host_totals_coverage(totals);
    *weight = (struct weight){coverage, coverage.host_seconds};
    if (event_has_trait(event, EVENT_IS_LEVEL)) {
        double recorded_share =
            coverage.seconds * NS_PER_S / (double)MAX(profile_time_range(totals->profile).duration_ns, 1);
        double seconds = recorded_share * (double)profile_time_range(side.profile).duration_ns / NS_PER_S;
        weight->amount = seconds > 0 ? coverage.host_seconds / seconds : 0;
    }
    return true;
}

/* For the event that is shown, which both sides must have. */
static bool weigh_shown(const struct source *source, const char *event, const char *name,
                        struct comparison_side side, struct weight *weight, GError **error)
{
    if (!weigh(source, event, side, weight, error))
        return false;
    if (!weight->coverage.hosts && !profile_time_range(side.profile).duration_ns)
        return fail_usage(error, "nothing was recorded for the %s, so there is nothing to compare", name);
    if (!weight->coverage.hosts && weight->coverage.seconds > 0)
        return fail_usage(error, "no sample of the %s has those labels, so there is nothing to compare",
                          name);
    if (!weight->coverage.hosts)
        return fail_usage(error, "the event %s was not recorded for the %s, so there is nothing to compare",
                          event, name);
    g_autofree char *hosts = g_strdup_printf("%u", weight->coverage.hosts);
    g_autofree char *host_seconds = g_strdup_printf("%.3f", weight->coverage.host_seconds);
    profile_set_fact(side.profile, FACT_HOSTS, hosts);
    profile_set_fact(side.profile, FACT_HOST_SECONDS, host_seconds);
    return true;
}

/* A level without samples has no time to be a mean over. */
static double ratio_of(struct weight selection, struct weight baseline)
{
    return selection.amount > 0 && baseline.amount > 0 ? selection.amount / baseline.amount : 1;
}

static bool weigh_the_same(const struct profile *profile, const char *event, const char *other)
{
    return event_has_trait(event, EVENT_IS_LEVEL) == event_has_trait(other, EVENT_IS_LEVEL) &&
           length_of_event_ns(profile, event) == length_of_event_ns(profile, other);
}

bool comparison_scale(const struct source *source, const char *event, struct comparison_side selection,
                      struct comparison_side baseline, GError **error)
{
    struct weight after, before;
    if (!weigh_shown(source, event, "selection", selection, &after, error) ||
        !weigh_shown(source, event, "baseline", baseline, &before, error))
        return false;
    g_autofree char *factor = g_strdup_printf("%.4g", ratio_of(after, before));
    profile_set_fact(baseline.profile, FACT_SCALED_BY, factor);
    for (event_id id = 0; id < profile_event_count(baseline.profile); id++) {
        const char *name = profile_event(baseline.profile, id)->name;
        struct weight own_after = after, own_before = before;
        if ((!weigh_the_same(selection.profile, name, event) &&
             !weigh(source, name, selection, &own_after, error)) ||
            (!weigh_the_same(baseline.profile, name, event) &&
             !weigh(source, name, baseline, &own_before, error)))
            return false;
        length_scale(baseline.profile, id, ratio_of(own_after, own_before));
    }
    return true;
}
