#include "agent/source/source.h"

#include "agent/settings.h"
#include "symbolize/afterwards.h"

bool source_choose(const char *store, const char *clickhouse, struct source *source, GError **error)
{
    if (store && clickhouse)
        return fail_usage(error, "give either --store or --clickhouse");
    *source = clickhouse
                  ? (struct source){&fleet_source, .location = clickhouse}
                  : (struct source){&store_source, .location = store ? store : DEFAULT_STORE_DIRECTORY};
    return true;
}

struct profile *source_profile(const struct source *source, const struct source_query *query, GError **error)
{
    struct profile *profile = source->kind->profile(source, query, error);
    name_afterwards(source->symbols, &profile);
    return profile;
}

static struct profile *query_history(const struct history *history, int64_t from_unix_ns, int64_t to_unix_ns,
                                     char *const *events, GError **error)
{
    const struct source_history *whole = (const struct source_history *)history;
    struct source_query query = *whole->query;
    query.from_unix_ns = from_unix_ns;
    query.to_unix_ns = to_unix_ns;
    query.events = events;
    query.keeps_for_findings = true;
    return source_profile(whole->source, &query, error);
}

struct source_history source_history(const struct source *source, const struct source_query *query)
{
    return (struct source_history){
        {query_history, source->kind->option, source->location, query->from_unix_ns, query->to_unix_ns,
         query->where},
        source,
        query,
    };
}
