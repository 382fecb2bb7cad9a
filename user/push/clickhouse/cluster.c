/* Each step is done on every server before the next begins, and reads from the tables' names what is left to
 * do. Queries refuse a server that has an old table, so the old ones go last, when every replica is whole. */
#include "push/clickhouse/cluster.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/notice.h"
#include "base/units.h"
#include "push/clickhouse/expiry.h"
#include "push/clickhouse/schema.h"

#define INSERTS_WAIT_NS (120 * NS_PER_S)
#define INSERTS_POLL_US 200000

struct member {
    struct clickhouse *server;
    struct schema_plan plan;
    struct layout *layout; /* as it was when the step began */
    GArray *shards;
    /* Where in Keeper its windows are, or will be, and under what name. */
    char *keeper_path, *replica;
    int64_t swapped_ns;
};

static void member_clear(void *data)
{
    struct member *member = data;
    layout_destroy(member->layout);
    g_clear_pointer(&member->shards, g_array_unref);
    g_free(member->keeper_path);
    g_free(member->replica);
}

#define FOR_EACH_MEMBER(each, members)                                                                       \
    for (struct member *each = &g_array_index(members, struct member, 0);                                    \
         (each) < &g_array_index(members, struct member, (members)->len); (each)++)

static const char *url_of(const struct member *member)
{
    return endpoint_url(member->server->endpoint);
}

static enum table_kind kind_of(const struct member *member, const struct fleet_table *table,
                               const char *suffix)
{
    return layout_find(member->layout, table->name, suffix).kind;
}

static bool take_step(GArray *members, bool (*step)(struct member *, GError **), GError **error)
{
    FOR_EACH_MEMBER(member, members) {
        layout_destroy(member->layout);
        member->layout = layout_read(member->server, error);
        if (!member->layout || !step(member, error))
            return false;
    }
    return true;
}

static bool survey(struct member *member, GError **error)
{
    bool exists;
    if (!clickhouse_schema_find(member->server, &exists, error))
        return false;
    member->shards = layout_read_shards(member->server, member->plan.cluster, error);
    if (!member->shards || !member->layout->cluster)
        return member->shards != NULL;
    g_autofree char *present = layout_expand_macros(member->server, member->layout->cluster, error);
    g_autofree char *wanted =
        present ? layout_expand_macros(member->server, member->plan.cluster, error) : NULL;
    return wanted &&
           (g_str_equal(present, wanted) || fail(error, "the tables of %s at %s already span the cluster %s",
                                                 member->plan.database, url_of(member), present));
}

static bool find_identity(struct member *member, GError **error)
{
    struct reader rows;
    if (!clickhouse_select(
            member->server, &rows, error,
            "SELECT zookeeper_path, replica_name FROM system.replicas WHERE database = '%s' AND "
            "table IN ('windows', 'windows" SUFFIX_LOCAL "') LIMIT 1",
            member->plan.database))
        return false;
    if (reader_left(&rows)) {
        member->keeper_path = row_read_string(&rows);
        member->replica = row_read_string(&rows);
        return clickhouse_check_rows(member->server, &rows, error);
    }
    g_autofree char *path = schema_keeper_path(&member->plan, &fleet_tables[FLEET_WINDOWS]);
    member->keeper_path = layout_expand_macros(member->server, path, error);
    member->replica = member->keeper_path ? layout_expand_macros(member->server, "{replica}", error) : NULL;
    if (!member->replica)
        return false;
    return (!strstr(member->keeper_path, "{shard}") && !g_str_equal(member->replica, "{replica}")) ||
           fail(error,
                "the cluster %s has replicas, so its tables must be replicated, but %s lacks the macros "
                "'shard' and 'replica'; configure them and a Keeper, or list each server as a shard",
                member->plan.cluster, url_of(member));
}

/* The shard that the server finds itself in, or -1 if it cannot tell. */
static int own_shard(const struct member *member)
{
    int found = -1;
    for (guint i = 0; i < member->shards->len; i++) {
        if (!g_array_index(member->shards, struct shard, i).is_local)
            continue;
        if (found >= 0)
            return -1;
        found = (int)i;
    }
    return found;
}

static bool check_pair(const struct member *one, const struct member *other, GError **error)
{
    bool share_rows = g_str_equal(one->keeper_path, other->keeper_path);
    if (share_rows && g_str_equal(one->replica, other->replica))
        return fail(error,
                    "%s and %s are both the replica '%s' of one shard; name each server once, and give each "
                    "its own macro 'replica'",
                    url_of(one), url_of(other), one->replica);
    if (own_shard(one) < 0 || own_shard(other) < 0 || share_rows == (own_shard(one) == own_shard(other)))
        return true;
    return fail(error,
                "%s and %s are in %s of %s, but would replicate under %s and %s; mend the macro 'shard'",
                url_of(one), url_of(other), share_rows ? "different shards" : "one shard", one->plan.cluster,
                one->keeper_path, other->keeper_path);
}

static bool has_shard_of_size(const GArray *shards, uint64_t replicas)
{
    for (guint i = 0; i < shards->len; i++) {
        if (g_array_index(shards, struct shard, i).replicas == replicas)
            return true;
    }
    return false;
}

/* Queries go by remote_servers, and replication by the macros. Where those differ, an answer would be a part,
 * or count windows twice. */
static bool check_replicas(GArray *members, GError **error)
{
    FOR_EACH_MEMBER(member, members) {
        if (layout_count_servers(member->shards) != members->len)
            return fail(
                error,
                "the cluster %s has replicas, so name each of its servers once: %s knows %" PRIu64 ", not %u",
                member->plan.cluster, url_of(member), layout_count_servers(member->shards), members->len);
    }
    if (!take_step(members, find_identity, error))
        return false;
    FOR_EACH_MEMBER(member, members) {
        uint64_t replicas = 0;
        FOR_EACH_MEMBER(other, members) {
            if (other != member && !check_pair(member, other, error))
                return false;
            replicas += g_str_equal(member->keeper_path, other->keeper_path);
        }
        if (!has_shard_of_size(member->shards, replicas))
            return fail(error,
                        "no shard of %s has %" PRIu64
                        " servers, as would replicate under %s with %s; mend the "
                        "macro 'shard'",
                        member->plan.cluster, replicas, member->keeper_path, url_of(member));
    }
    return true;
}

/* 18.16 does not tell. */
static void advise_on_writes(const struct member *member)
{
    uint64_t count;
    g_autofree char *cluster = sql_quote(member->plan.cluster);
    if (clickhouse_select_number(member->server, &count, NULL,
                                 "SELECT count() FROM system.clusters WHERE cluster = %s AND replica_num > 1 "
                                 "AND NOT internal_replication",
                                 cluster) &&
        count)
        notice("set internal_replication in each shard of %s: without it every row is sent to each replica "
               "twice, and pushes wait while any replica is down",
               member->plan.cluster);
}

/* Takes the statement. */
static bool run(const struct member *member, char *statement, GError **error)
{
    bool done = clickhouse_run(member->server, error, "%s", statement);
    g_free(statement);
    return done;
}

static bool rename_table(const struct member *member, const struct fleet_table *table, const char *from,
                         const char *to, GError **error)
{
    return clickhouse_run(member->server, error, "RENAME TABLE %s.%s%s TO %s.%s%s", member->plan.database,
                          table->name, from, member->plan.database, table->name, to);
}

/* Under another name, so that a server without a Keeper stops everything before any table is touched. */
static bool stage(struct member *member, GError **error)
{
    if (!clickhouse_run(member->server, error, "CREATE DATABASE IF NOT EXISTS %s", member->plan.database))
        return false;
    FOR_EACH_FLEET_TABLE(table) {
        if (kind_of(member, table, "") == TABLE_REPLICATED ||
            kind_of(member, table, SUFFIX_LOCAL) == TABLE_REPLICATED ||
            run(member, schema_rows_statement(&member->plan, table, SUFFIX_STAGED), error))
            continue;
        g_prefix_error(error, "cannot make the replicated tables that %s needs, as it has replicas: ",
                       member->plan.cluster);
        return false;
    }
    return true;
}

static bool place_table(const struct member *member, const struct fleet_table *table, GError **error)
{
    enum table_kind single = kind_of(member, table, "");
    bool is_single = single == TABLE_UNREPLICATED || single == TABLE_REPLICATED;
    if (is_single && !rename_table(member, table, "", SUFFIX_LOCAL, error))
        return false;
    enum table_kind local = is_single ? single : kind_of(member, table, SUFFIX_LOCAL);
    if (member->plan.is_replicated && local != TABLE_REPLICATED &&
        ((local && !rename_table(member, table, SUFFIX_LOCAL, SUFFIX_UNREPLICATED, error)) ||
         !rename_table(member, table, SUFFIX_STAGED, SUFFIX_LOCAL, error)))
        return false;
    return run(member, schema_rows_statement(&member->plan, table, SUFFIX_LOCAL), error) &&
           run(member, schema_distributed_statement(&member->plan, table), error);
}

static bool place_tables(struct member *member, GError **error)
{
    if (!clickhouse_run(member->server, error, "CREATE DATABASE IF NOT EXISTS %s", member->plan.database))
        return false;
    FOR_EACH_FLEET_TABLE(table) {
        if (!place_table(member, table, error))
            return false;
    }
    member->swapped_ns = clock_monotonic_ns();
    return true;
}

/* An INSERT that began before its table was renamed still ends in that table. */
static bool await_inserts(const struct member *member, GError **error)
{
    for (int64_t start_ns = clock_monotonic_ns(); clock_monotonic_ns() - start_ns < INSERTS_WAIT_NS;
         g_usleep(INSERTS_POLL_US)) {
        uint64_t count;
        if (!clickhouse_select_number(
                member->server, &count, error,
                "SELECT count() FROM system.processes WHERE query LIKE 'INSERT%%%s%%' AND "
                "elapsed * 1000 >= %" PRId64,
                member->plan.database, (clock_monotonic_ns() - member->swapped_ns) / NS_PER_MS))
            return false;
        if (!count)
            return true;
    }
    return fail(error, "an INSERT into the old tables at %s does not end; run this again when it has",
                url_of(member));
}

/* The server links the files and copies nothing. Rows that are attached twice are merged as any copies are.
 */
static bool attach_partitions(const struct member *member, const struct fleet_table *table, GError **error)
{
    g_autoptr(GArray) partitions =
        layout_read_partitions(member->server, table->name, SUFFIX_UNREPLICATED, error);
    for (guint i = 0; partitions && i < partitions->len; i++) {
        uint32_t date = g_array_index(partitions, struct partition, i).date;
        g_autofree char *partition = date ? g_strdup_printf("%" PRIu32, date) : g_strdup("tuple()");
        if (!clickhouse_run(
                member->server, error,
                "ALTER TABLE %s.%s" SUFFIX_LOCAL " ATTACH PARTITION %s FROM %s.%s" SUFFIX_UNREPLICATED,
                member->plan.database, table->name, partition, member->plan.database, table->name))
            return false;
    }
    /* A part keeps the time at which it expires, by the TTL of the table that it came from. */
    return partitions &&
           (layout_find(member->layout, table->name, SUFFIX_UNREPLICATED).ttl_s ==
                layout_find(member->layout, table->name, SUFFIX_LOCAL).ttl_s ||
            clickhouse_run(member->server, error, "ALTER TABLE %s.%s" SUFFIX_LOCAL " MATERIALIZE TTL",
                           member->plan.database, table->name));
}

static bool move_rows(struct member *member, GError **error)
{
    FOR_EACH_FLEET_TABLE(table) {
        if (kind_of(member, table, SUFFIX_UNREPLICATED) &&
            !(await_inserts(member, error) && attach_partitions(member, table, error) &&
              rename_table(member, table, SUFFIX_UNREPLICATED, SUFFIX_MOVED, error)))
            return false;
    }
    return true;
}

static bool catch_up(struct member *member, GError **error)
{
    FOR_EACH_FLEET_TABLE(table) {
        if (clickhouse_run(member->server, error, "SYSTEM SYNC REPLICA %s.%s" SUFFIX_LOCAL,
                           member->plan.database, table->name))
            continue;
        g_prefix_error(error, "a replica has not fetched all rows yet, so run this again: ");
        return false;
    }
    return true;
}

static bool finish(struct member *member, GError **error)
{
    FOR_EACH_FLEET_TABLE(table) {
        if (!kind_of(member, table, SUFFIX_MOVED))
            continue;
        g_autofree char *drop =
            g_strdup_printf("DROP TABLE %s.%s" SUFFIX_MOVED, member->plan.database, table->name);
        bool is_too_large;
        if (!clickhouse_drop(member->server, drop, &is_too_large, error))
            return false;
        if (is_too_large)
            return fail(error,
                        "all rows are replicated, but the old table %s" SUFFIX_MOVED " at %s is above "
                        "max_table_size_to_drop; make the file flags/force_drop_table in that server's data "
                        "directory, and run this again",
                        table->name, url_of(member));
    }
    return clickhouse_schema_apply(member->server, &member->plan, error);
}

/* Whether the replicas must fetch rows that they do not know of yet. */
static bool has_old_tables(const struct member *member)
{
    FOR_EACH_FLEET_TABLE(table) {
        if (kind_of(member, table, SUFFIX_UNREPLICATED) || kind_of(member, table, SUFFIX_MOVED))
            return true;
    }
    return false;
}

static bool replicate_rows(GArray *members, GError **error)
{
    if (!take_step(members, move_rows, error))
        return false;
    FOR_EACH_MEMBER(member, members) {
        if (has_old_tables(member))
            return take_step(members, catch_up, error);
    }
    return true;
}

/* No server's windows may outlive their stacks on another. */
static bool has_one_ttl(GArray *members)
{
    FOR_EACH_MEMBER(member, members) {
        FOR_EACH_FLEET_TABLE(table) {
            if (member->plan.has_ttl && layout_find(member->layout, table->name, SUFFIX_LOCAL).ttl_s !=
                                            schema_ttl_s(table, member->plan.ttl_age_s))
                return false;
        }
    }
    return true;
}

/* A server that has no TTL gets that of the others, which must not cost it any day unasked. */
static bool check_days_kept(struct member *member, GError **error)
{
    if (!member->plan.has_ttl || expiry_ttl_age_s(member->layout) >= 0)
        return true;
    int64_t first_day = expiry_first_day(member->plan.ttl_age_s);
    g_autoptr(GArray) days = expiry_find_days(member->server, member->layout, first_day, error);
    g_autofree char *age = format_duration(member->plan.ttl_age_s * NS_PER_S);
    return days &&
           (!days->len || fail(error,
                               "%s would lose %u of its days to the TTL of %s that another server has; "
                               "drop them with 'hearth clickhouse expire', or remove that TTL",
                               url_of(member), days->len, age));
}

bool cluster_create(const GPtrArray *servers, const char *cluster, bool *is_replicated, GError **error)
{
    g_autoptr(GArray) members = g_array_new(FALSE, FALSE, sizeof(struct member));
    g_array_set_clear_func(members, member_clear);
    for (guint i = 0; i < servers->len; i++) {
        struct clickhouse *server = servers->pdata[i];
        struct member member = {.server = server, .plan = {.database = server->database, .cluster = cluster}};
        g_array_append_val(members, member);
    }
    if (!take_step(members, survey, error))
        return false;
    int64_t ttl_age_s = -1;
    *is_replicated = false;
    FOR_EACH_MEMBER(member, members) {
        *is_replicated |= layout_count_servers(member->shards) > member->shards->len;
        ttl_age_s = MAX(ttl_age_s, expiry_ttl_age_s(member->layout));
    }
    FOR_EACH_MEMBER(member, members) {
        member->plan.is_replicated = *is_replicated;
        member->plan.has_ttl = ttl_age_s >= 0;
        member->plan.ttl_age_s = ttl_age_s;
    }
    if (!take_step(members, check_days_kept, error))
        return false;
    if (*is_replicated) {
        if (!check_replicas(members, error) || !take_step(members, stage, error))
            return false;
        advise_on_writes(&g_array_index(members, struct member, 0));
    }
    return take_step(members, place_tables, error) && replicate_rows(members, error) &&
           (has_one_ttl(members) || expiry_set_ttl(servers, ttl_age_s, error)) &&
           take_step(members, finish, error);
}
