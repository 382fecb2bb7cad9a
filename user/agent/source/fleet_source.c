/* A fleet's ClickHouse as a source. */
#include "agent/source/source.h"
#include "push/push.h"

static struct fleet_query query_of(const struct source *source, const struct source_query *query)
{
    bool wants_all = !query->events || g_strv_contains((const char *const *)query->events, "all");
    return (struct fleet_query){
        .from_unix_ns = query->from_unix_ns,
        .to_unix_ns = query->to_unix_ns,
        .where = query->where,
        .events = wants_all ? NULL : query->events,
        .default_event_only = query->default_event_only,
        .keeps_where_keys = query->keeps_where_keys,
        .counts_hosts = query->keeps_for_findings,
        .max_memory_bytes = query->max_memory_bytes,
        .cancel = source->cancel,
    };
}

static struct profile *read_profile(const struct source *source, const struct source_query *query,
                                    GError **error)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    if (query->keeps_pids)
        g_strv_builder_add(builder, LABEL_PID);
    if (query->keeps_threads)
        g_strv_builder_add_many(builder, LABEL_THREAD, LABEL_TID, NULL);
    if (query->keeps_for_findings)
        g_strv_builder_add_many(builder, LABEL_THREAD, LABEL_STATE, LABEL_CONNECTION, "fault", "peer",
                                "class", NULL);
    g_auto(GStrv) kept = g_strv_builder_end(builder);
    struct fleet_query fleet = query_of(source, query);
    fleet.keep_labels = kept;
    return clickhouse_query(source->location, &fleet, error);
}

/* The query has given its notices already. */
static void tell_nothing_more(G_GNUC_UNUSED const struct source *source,
                              G_GNUC_UNUSED const struct source_query *query,
                              G_GNUC_UNUSED const struct profile *profile)
{
}

static struct profile *read_timeline(const struct source *source, const struct source_query *query,
                                     int resolution, GError **error)
{
    struct fleet_query fleet = query_of(source, query);
    return clickhouse_query_timeline(source->location, &fleet, resolution, error);
}

static struct profile *read_labels(const struct source *source, const struct source_query *query,
                                   unsigned most_values, GError **error)
{
    struct fleet_query fleet = query_of(source, query);
    return clickhouse_query_labels(source->location, &fleet, most_values, error);
}

static struct host_totals *read_totals(const struct source *source, const struct source_query *query,
                                       G_GNUC_UNUSED const char *event, const char *key, GError **error)
{
    struct fleet_query fleet = query_of(source, query);
    return clickhouse_query_totals(source->location, &fleet, key, error);
}

static bool read_latest(const struct source *source, const struct source_query *query, int64_t *unix_ns,
                        GError **error)
{
    struct fleet_query fleet = query_of(source, query);
    return clickhouse_query_latest(source->location, &fleet, unix_ns, error);
}

const struct source_kind fleet_source = {
    .option = "--clickhouse",
    .is_fleet = true,
    .profile = read_profile,
    .tell_of_differences = tell_nothing_more,
    .timeline = read_timeline,
    .labels = read_labels,
    .totals = read_totals,
    .latest = read_latest,
};
