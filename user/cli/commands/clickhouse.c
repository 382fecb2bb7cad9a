/* hearth clickhouse: prints or creates the fleet's tables, and drops old days from them. */
#include <stdio.h>

#include "base/clock.h"
#include "base/units.h"
#include "cli/command.h"
#include "push/clickhouse/schema.h"

extern const struct command clickhouse_command;

typedef struct {
    char *cluster;
    char *database;
    char *older_than;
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
    g_auto(GStrv) statements = clickhouse_schema(database, options->cluster);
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

static bool create(const Options *options, const GPtrArray *servers, GError **error)
{
    for (guint i = 0; i < servers->len; i++) {
        struct clickhouse *server = servers->pdata[i];
        if (!clickhouse_schema_create(server, options->cluster, error))
            return false;
        printf("%s: the database %s is ready\n", endpoint_url(server->endpoint), server->database);
    }
    return true;
}

static bool drop_old_days(struct clickhouse *server, int64_t first_day, bool dry_run, GError **error)
{
    g_autoptr(GArray) partitions = clickhouse_old_partitions(server, first_day, error);
    if (!partitions)
        return false;
    if (!partitions->len)
        printf("%s: no day is that old\n", endpoint_url(server->endpoint));
    for (guint i = 0; i < partitions->len; i++) {
        const struct day_partition *day = &g_array_index(partitions, struct day_partition, i);
        if (!dry_run && !clickhouse_drop_partition(server, day->date, error))
            return false;
        g_autofree char *size = format_size((int64_t)day->bytes);
        printf("%s: %s %04u-%02u-%02u (%s)\n", endpoint_url(server->endpoint),
               dry_run ? "would drop" : "dropped", day->date / 10000, day->date / 100 % 100, day->date % 100,
               size);
    }
    return true;
}

static bool expire(const Options *options, const GPtrArray *servers, GError **error)
{
    int64_t age_ns;
    if (!options->older_than)
        return fail_usage(error, "say what to drop, as in --older-than 30d");
    if (!parse_duration(options->older_than, &age_ns, error))
        return false;
    int64_t first_day = MAX(clock_unix_ns() - age_ns, 0) / NS_PER_S / SECONDS_PER_DAY;
    bool done = true;
    for (guint i = 0; done && i < servers->len; i++)
        done = clickhouse_schema_require(servers->pdata[i], error);
    for (guint i = 0; done && i < servers->len; i++)
        done = drop_old_days(servers->pdata[i], first_day, options->dry_run, error);
    /* Only now: one shard's stacks serve the windows of all. */
    for (guint i = 0; done && !options->dry_run && i < servers->len; i++)
        done = clickhouse_drop_unused(servers->pdata[i], first_day, error);
    return done;
}

static bool act(const char *action, const Options *options, char **urls, GError **error)
{
    bool is_schema = g_strcmp0(action, "schema") == 0, is_expire = g_strcmp0(action, "expire") == 0;
    if (!is_schema && !is_expire && g_strcmp0(action, "create") != 0)
        return fail_usage(error, "choose schema, create or expire; see 'hearth clickhouse --help'");
    if (is_expire ? options->cluster != NULL : options->older_than || options->dry_run)
        return fail_usage(error,
                          "--cluster is for schema and create, and --older-than and --dry-run for expire");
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
         "Shard the tables over this cluster of remote_servers", "NAME"},
        {"database", 0, 0, G_OPTION_ARG_FILENAME, &options.database,
         "The database in the printed schema (default: " CLICKHOUSE_DEFAULT_DATABASE ")", "NAME"},
        {"older-than", 0, 0, G_OPTION_ARG_FILENAME, &options.older_than,
         "Drop the days (UTC) that ended at least this long ago", "DURATION"},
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
                "  hearth clickhouse expire --older-than 30d http://shard1:8123 http://shard2:8123\n",
    .run = run,
};
