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
    return source->kind->totals(source, &wider, key, error);
}

struct weight {
    double host_seconds; /* for sums */
    double mean_hosts;   /* for levels, which are means over the profile's time already */
};

static bool weigh(const struct source *source, const char *event, const char *name,
                  struct comparison_side side, struct weight *weight, GError **error)
{
    AUTO(host_totals) totals = comparison_totals(source, side.query, event, NULL, error);
    if (!totals)
        return false;
    struct coverage coverage = host_totals_coverage(totals);
    if (!coverage.hosts && profile_window_count(side.profile) && side.query->where && side.query->where->len)
        return fail_usage(error, "no sample of the %s has those labels, so there is nothing to compare",
                          name);
    if (!coverage.hosts)
        return fail_usage(error, "nothing was recorded for the %s, so there is nothing to compare", name);
    double recorded_share =
        coverage.seconds * NS_PER_S / (double)MAX(profile_time_range(totals->profile).duration_ns, 1);
    double seconds = recorded_share * (double)profile_time_range(side.profile).duration_ns / NS_PER_S;
    *weight = (struct weight){coverage.host_seconds, seconds > 0 ? coverage.host_seconds / seconds : 0};
    /* Windows that were rolled up hide the gaps between them. */
    if (length_unrecorded_ns(side.profile) > 0)
        weight->host_seconds *=
            MIN((double)length_recorded_ns(side.profile) / NS_PER_S / coverage.seconds, 1);
    g_autofree char *hosts = g_strdup_printf("%u", coverage.hosts);
    g_autofree char *host_seconds = g_strdup_printf("%.3f", weight->host_seconds);
    profile_set_fact(side.profile, FACT_HOSTS, hosts);
    profile_set_fact(side.profile, FACT_HOST_SECONDS, host_seconds);
    return true;
}

/* A level without samples has no time to be a mean over. */
static double ratio_of(double selection, double baseline)
{
    return selection > 0 && baseline > 0 ? selection / baseline : 1;
}

bool comparison_scale(const struct source *source, const char *event, struct comparison_side selection,
                      struct comparison_side baseline, GError **error)
{
    struct weight after, before;
    if (!weigh(source, event, "selection", selection, &after, error) ||
        !weigh(source, event, "baseline", baseline, &before, error))
        return false;
    double for_sums = ratio_of(after.host_seconds, before.host_seconds);
    double for_levels = ratio_of(after.mean_hosts, before.mean_hosts);
    length_scale(baseline.profile, for_sums, for_levels);
    g_autofree char *factor =
        g_strdup_printf("%.4g", event_has_trait(event, EVENT_IS_LEVEL) ? for_levels : for_sums);
    profile_set_fact(baseline.profile, FACT_SCALED_BY, factor);
    return true;
}
