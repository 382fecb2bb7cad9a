/* hearth query: any range and labels of an agent's store, or of a fleet's ClickHouse, in any output format.
 */
#include "agent/settings.h"
#include "agent/source/source.h"
#include "cli/command.h"
#include "cli/output/output.h"
#include "cli/output/ranges.h"
#include "symbolize/afterwards.h"

extern const struct command query_command;

static bool check_events(char *const *events, GError **error)
{
    for (; events && *events; events++) {
        if (!g_str_equal(*events, "all") && !event_kind_find(*events))
            return fail_usage(error, "'%s' is not an event that an agent records", *events);
    }
    return true;
}

static int run(int argc, char **argv, GError **error)
{
    g_auto(GStrv) event_lists = NULL, symbol_folders = NULL;
    g_autofree char *store = NULL, *clickhouse = NULL, *from = NULL, *to = NULL;
    const GOptionEntry entries[] = {
        {"store", 0, 0, G_OPTION_ARG_FILENAME, &store, "An agent's store (" DEFAULT_STORE_DIRECTORY ")",
         "DIR"},
        {"clickhouse", 0, 0, G_OPTION_ARG_FILENAME, &clickhouse, "The server that a fleet pushes to", "URL"},
        {"from", 0, 0, G_OPTION_ARG_FILENAME, &from,
         "RFC 3339, Unix seconds, now, or a time ago such as -15m", "TIME"},
        {"to", 0, 0, G_OPTION_ARG_FILENAME, &to, "Likewise", "TIME"},
        {"event", 'e', 0, G_OPTION_ARG_FILENAME_ARRAY, &event_lists,
         "The event to show (cpu, or else the first with samples)", "EVENT"},
        SYMBOLS_OPTION(&symbol_folders),
        G_OPTION_ENTRY_NULL,
    };
    AUTO(output_options) output = output_options_create();
    struct export_options *options = output_export_options(output);
    g_autoptr(GOptionContext) context = command_options(&query_command, entries);
    g_option_context_add_group(context, output_options_group(output));
    if (!command_parse(context, argc, argv, NULL, NULL, error))
        return 1;
    struct source source;
    if (!source_choose(store, clickhouse, &source, error))
        return 1;
    g_auto(GStrv) events = output_split_events(event_lists);
    /* The source applies --where; applying it again would copy the whole result. */
    options->applied_where = g_steal_pointer(&options->filter.where);
    struct source_query query = {
        .events = events,
        .where = options->applied_where,
        .default_event_only = !events && output_shows_one_event(output),
        .keeps_pids = options->view.naming.pids,
        .keeps_threads = options->view.naming.threads,
        .keeps_where_keys = true,
    };
    if (!range_parse_times(from, to, &query.from_unix_ns, &query.to_unix_ns, error) ||
        (!clickhouse && !check_events(events, error)) ||
        !output_check(output, (const char *const *)events, error))
        return 1;
    AUTO(symbol_files) symbols = symbol_files_create(symbol_folders, error);
    if (!symbols)
        return 1;
    source.symbols = symbols;

    AUTO(profile) profile = source_profile(&source, &query, error);
    if (!profile)
        return 1;
    source.kind->tell_of_differences(&source, &query, profile);
    return !output_write(output, profile, (const char *const *)events, error);
}

const struct command query_command = {
    .name = "query",
    .summary = "Show what an agent, or a fleet of them, recorded at any time",
    .usage = "(--store DIR | --clickhouse URL) [OPTION]...",
    .examples =
        "Examples:\n"
        "  sudo hearth query --from -15m\n"
        "  sudo hearth query --from 2026-01-31T03:00:00Z --to 2026-01-31T03:10:00Z -o night.html\n"
        "  sudo hearth query --store /srv/profiles --where unit=shop.service -e offcpu -o waits.svg\n"
        "  hearth query --clickhouse http://profiles:8123 --from -1h --where zone=eu-1 -o fleet.svg\n",
    .run = run,
};
