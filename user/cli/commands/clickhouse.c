/* hearth clickhouse: prints or creates the fleet's tables, and drops old days from them. */
#include <stdio.h>

#include "base/clock.h"
#include "base/notice.h"
#include "base/units.h"
#include "cli/command.h"
#include "push/clickhouse/cluster.h"
#include "push/clickhouse/expiry.h"
#include "push/clickhouse/schema.h"

extern const struct command clickhouse_command;

typedef struct {
    char *cluster;
    char *database;
    char *older_than;
    gboolean replicated;
    gboolean ttl;
    gboolean dry_run;
} Options;

static void options_clear(Options *options)
{
    g_free(options->cluster);
    g_free(options->database);
    g_free(options->older_than);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Options, options_clear)

static bool print_schema(const Options *options, char **urls, GError **error)
{
    const char *database = options->database ? options->database : CLICKHOUSE_DEFAULT_DATABASE;
    if (urls[0])
        return fail_usage(error, "'schema' takes no URL; 'create' makes the tables on a server");
    if (!clickhouse_check_name("database", database, error))
        return false;
    struct schema_plan plan = {
        .database = database, .cluster = options->cluster, .is_replicated = options->replicated};
    g_auto(GStrv) statements = clickhouse_schema(&plan);
    for (char **statement = statements; *statement; statement++)
        printf("%s;\n%s", *statement, statement[1] ? "\n" : "");
    return true;
}

static void server_free(void *server)
{
    clickhouse_destroy(server);
}

static bool open_servers(char **urls, GPtrArray *servers, GError **error)
{
    for (char **url = urls; *url; url++) {
        struct clickhouse *server = clickhouse_create(*url, true, NULL, error);
        if (!server)
            return false;
        g_ptr_array_add(servers, server);
    }
    return servers->len || fail_usage(error, "name the URL of the server, or of each server of the cluster");
}

static bool create_alone(struct clickhouse *server, GError **error)
{
    bool exists;
    return clickhouse_schema_find(server, &exists, error) &&
           clickhouse_schema_apply(server, &(struct schema_plan){.database = server->database}, error);
}

static bool create(const Options *options, const GPtrArray *servers, GError **error)
{
    bool is_replicated = false;
    if (options->cluster && !cluster_create(servers, options->cluster, &is_replicated, error))
        return false;
    for (guint i = 0; i < servers->len; i++) {
        struct clickhouse *server = servers->pdata[i];
        if (!options->cluster && !create_alone(server, error))
            return false;
        printf("%s: the database %s is ready%s\n", endpoint_url(server->endpoint), server->database,
               is_replicated ? ", with replicated tables" : "");
    }
    return true;
}

struct expiry {
    const Options *options;
    int64_t age_s, first_day;
};

static bool drop_old_days(struct clickhouse *server, const struct expiry *expiry, GError **error)
{
    const char *url = endpoint_url(server->endpoint);
    AUTO(layout) layout = clickhouse_schema_open(server, error);
    g_autoptr(GArray) days = layout ? expiry_find_days(server, layout, expiry->first_day, error) : NULL;
    if (!days)
        return false;
    int64_t ttl_age_s = expiry_ttl_age_s(layout);
    if (!expiry->options->ttl && ttl_age_s >= 0 && ttl_age_s < expiry->age_s) {
        g_autofree char *age = format_duration(ttl_age_s * NS_PER_S);
        notice("%s has a TTL that drops days sooner, after %s; add --ttl to change it", url, age);
    }
    if (!days->len)
        printf("%s: no day is that old\n", url);
    for (guint i = 0; i < days->len; i++) {
        const struct partition *day = &g_array_index(days, struct partition, i);
        bool dry_run = expiry->options->dry_run, is_pending = false;
        if (!dry_run && !expiry_drop_day(server, layout, day->date, &is_pending, error))
            return false;
        const char *verb = is_pending ? "deleting" : "dropped";
        g_autofree char *size = format_size((int64_t)day->bytes);
        printf("%s: %s %04u-%02u-%02u (%s)\n", url, dry_run ? "would drop" : verb, day->date / 10000,
               day->date / 100 % 100, day->date % 100, size);
    }
    return true;
}

static bool drop_unused(struct clickhouse *server, const struct expiry *expiry, GError **error)
{
    AUTO(layout) layout = layout_read(server, error);
    if (layout && expiry_drop_unused(server, layout, expiry->first_day, error))
        return true;
    g_prefix_error(error, "old stacks were kept: ");
    return false;
}

/* A server that is down must not let the others' disks fill. One that fails leaves `servers`, and its error
 * takes the place of `*failure`, which is told. */
static void try_each(GPtrArray *servers, const struct expiry *expiry,
                     bool (*step)(struct clickhouse *, const struct expiry *, GError **), GError **failure)
{
    for (guint i = 0; i < servers->len;) {
        GError *cause = NULL;
        if (step(servers->pdata[i], expiry, &cause)) {
            i++;
            continue;
        }
        if (*failure)
            notice("%s", (*failure)->message);
        g_clear_error(failure);
        *failure = cause;
        g_ptr_array_remove_index(servers, i);
    }
}

static bool set_ttl(const struct expiry *expiry, const GPtrArray *servers, GError **error)
{
    if (!expiry->options->dry_run && !expiry_set_ttl(servers, expiry->age_s, error))
        return false;
    for (guint i = 0; i < servers->len; i++) {
        const struct clickhouse *server = servers->pdata[i];
        printf("%s: %s each day by itself, %s after its end\n", endpoint_url(server->endpoint),
               expiry->options->dry_run ? "would drop" : "will drop", expiry->options->older_than);
    }
    return true;
}

static bool expire(const Options *options, GPtrArray *servers, GError **error)
{
    int64_t age_ns;
    if (!options->older_than)
        return fail_usage(error, "say what to drop, as in --older-than 30d");
    if (!parse_duration(options->older_than, &age_ns, error))
        return false;
    struct expiry expiry = {options, age_ns / NS_PER_S, expiry_first_day(age_ns / NS_PER_S)};
    if (options->ttl && expiry.age_s > (int64_t)TTL_MAX_DAYS * SECONDS_PER_DAY)
        return fail_usage(error, "--ttl keeps at most %dd", TTL_MAX_DAYS);
    if (options->ttl && !expiry_check_ttl(servers, error))
        return false;
    GError *failure = NULL;
    try_each(servers, &expiry, drop_old_days, &failure);
    /* Only now: one shard's stacks serve the windows of all. */
    if (!options->dry_run)
        try_each(servers, &expiry, drop_unused, &failure);
    if (!failure)
        return !options->ttl || set_ttl(&expiry, servers, error);
    g_propagate_error(error, failure);
    return false;
}

static bool act(const char *action, const Options *options, char **urls, GError **error)
{
    bool is_schema = g_strcmp0(action, "schema") == 0, is_expire = g_strcmp0(action, "expire") == 0;
    if (!is_schema && !is_expire && g_strcmp0(action, "create") != 0)
        return fail_usage(error, "choose schema, create or expire; see 'hearth clickhouse --help'");
    if (is_expire ? options->cluster != NULL : options->older_than || options->ttl || options->dry_run)
        return fail_usage(
            error, "--cluster is for schema and create, and --older-than, --ttl and --dry-run for expire");
    if (options->replicated && !(is_schema && options->cluster))
        return fail_usage(error, "--replicated is for 'schema --cluster'; 'create' sees the replicas itself");
    if (is_schema)
        return print_schema(options, urls, error);
    if (options->database)
        return fail_usage(error, "name the database in the URL, as in http://HOST:8123/?database=NAME");
    g_autoptr(GPtrArray) servers = g_ptr_array_new_with_free_func(server_free);
    return open_servers(urls, servers, error) &&
           (is_expire ? expire(options, servers, error) : create(options, servers, error));
}

static int run(int argc, char **argv, GError **error)
{
    g_auto(Options) options = {0};
    const GOptionEntry entries[] = {
        {"cluster", 0, 0, G_OPTION_ARG_FILENAME, &options.cluster,
         "Shard and replicate the tables over this cluster of remote_servers", "NAME"},
        {"replicated", 0, 0, G_OPTION_ARG_NONE, &options.replicated,
         "Print the schema for a cluster that has replicas", NULL},
        {"database", 0, 0, G_OPTION_ARG_FILENAME, &options.database,
         "The database in the printed schema (default: " CLICKHOUSE_DEFAULT_DATABASE ")", "NAME"},
        {"older-than", 0, 0, G_OPTION_ARG_FILENAME, &options.older_than,
         "Drop the days (UTC) that ended at least this long ago", "DURATION"},
        {"ttl", 0, 0, G_OPTION_ARG_NONE, &options.ttl,
         "Also have the servers do so by themselves from now on", NULL},
        {"dry-run", 'n', 0, G_OPTION_ARG_NONE, &options.dry_run, "Only list the days that would be dropped",
         NULL},
        {0},
    };
    g_autoptr(GOptionContext) context = command_options(&clickhouse_command, entries);
    g_auto(GStrv) operands = NULL;
    return command_parse(context, argc, argv, &operands, NULL, error) &&
                   act(operands[0], &options, operands + 1, error)
               ? 0
               : 1;
}

const struct command clickhouse_command = {
    .name = "clickhouse",
    .summary = "Print or create the fleet's ClickHouse tables, or drop their old days",
    .usage = "(schema | create URL... | expire URL... --older-than DURATION)",
    .examples = "Examples:\n"
                "  hearth clickhouse schema\n"
                "  hearth clickhouse create --cluster profiles http://shard1:8123 http://shard2:8123\n"
                "  hearth clickhouse expire --older-than 30d --ttl http://shard1:8123 http://shard2:8123\n",
    .run = run,
};
