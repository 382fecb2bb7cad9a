/* hearth query: any range and labels of an agent's store, or of a fleet's ClickHouse, in any output format.
 */
#include "store/query.h"
#include "agent/settings.h"
#include "base/clock.h"
#include "base/notice.h"
#include "cli/command.h"
#include "cli/output/output.h"
#include "cli/output/ranges.h"
#include "push/push.h"
#include "store/log_damage.h"
#include "symbolize/afterwards.h"

/* A range is expected to be off by a window or so; only more than this is worth a notice. */
#define NOTICED_EXCESS_NS (60 * NS_PER_S)

extern const struct command query_command;

static bool check_events(char *const *events, GError **error)
{
    for (; events && *events; events++) {
        if (!g_str_equal(*events, "all") && !event_kind_find(*events))
            return fail_usage(error, "'%s' is not an event that an agent records", *events);
    }
    return true;
}

static struct profile *query_fleet(const char *url, const struct store_query *query,
                                   const struct naming *naming, GError **error)
{
    g_autoptr(GStrvBuilder) kept_builder = g_strv_builder_new();
    if (naming->pids)
        g_strv_builder_add(kept_builder, LABEL_PID);
    if (naming->threads)
        g_strv_builder_add_many(kept_builder, LABEL_THREAD, LABEL_TID, NULL);
    g_auto(GStrv) kept = g_strv_builder_end(kept_builder);
    bool wants_all = !query->events || g_strv_contains((const char *const *)query->events, "all");
    struct fleet_query fleet = {
        .from_unix_ns = query->from_unix_ns,
        .to_unix_ns = query->to_unix_ns,
        .where = query->where,
        .events = wants_all ? NULL : query->events,
        .default_event_only = query->default_event_only,
        .keep_labels = kept,
    };
    return clickhouse_query(url, &fleet, error);
}

static char *format_time_range(struct window range)
{
    g_autoptr(GDateTime) start = g_date_time_new_from_unix_utc(range.start_unix_ns / NS_PER_S);
    g_autoptr(GDateTime) end =
        g_date_time_new_from_unix_utc((range.start_unix_ns + range.duration_ns) / NS_PER_S);
    g_autofree char *from = g_date_time_format_iso8601(start), *to = g_date_time_format_iso8601(end);
    return g_strconcat(from, " to ", to, NULL);
}

static void explain_empty_range(const char *directory)
{
    struct window extent;
    if (!store_query_extent(directory, &extent, NULL) || extent.duration_ns == 0) {
        notice("the store has no windows yet");
        return;
    }
    g_autofree char *held = format_time_range(extent);
    notice("the store has nothing for that time; it reaches from %s", held);
}

/* Says where the answer is not quite what was asked for. */
static void tell_of_differences(const char *directory, const struct store_query *query,
                                const struct profile *profile)
{
    if (log_is_damaged(directory))
        notice("the store's log is damaged, so its latest windows are missing or incomplete");
    if (profile_window_count(profile) == 0) {
        explain_empty_range(directory);
        return;
    }
    size_t samples;
    profile_samples(profile, &samples);
    if (samples == 0 && query->where) {
        g_autofree char *miss = store_explain_miss(directory, query);
        notice("%s", miss ? miss : "no sample of that event has those labels");
    }
    struct window range = profile_time_range(profile);
    g_autofree char *shown = format_time_range(range);
    int64_t end_unix_ns = range.start_unix_ns + range.duration_ns;
    if (range.start_unix_ns + NOTICED_EXCESS_NS < query->from_unix_ns ||
        end_unix_ns - NOTICED_EXCESS_NS > query->to_unix_ns)
        notice("showing %s, as the store has nothing finer for that time", shown);
    else if ((query->from_unix_ns != INT64_MIN &&
              range.start_unix_ns - NOTICED_EXCESS_NS > query->from_unix_ns) ||
             (query->to_unix_ns != INT64_MAX && end_unix_ns + NOTICED_EXCESS_NS < query->to_unix_ns))
        notice("showing %s, which is less than was asked for", shown);
    const char *partly = profile_label(profile, profile_facts(profile), STORE_FACT_PARTLY_RECORDED);
    if (partly)
        notice("recorded for only a part of that time: %s", partly);
    const char *merged = profile_label(profile, profile_facts(profile), STORE_FACT_MERGED_LABEL);
    if (merged)
        notice("this may be inexact: for want of room, some in that time were stored with "
               "%s=" STORE_OTHER,
               merged);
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
    if (store && clickhouse)
        return fail_usage(error, "give either --store or --clickhouse");
    g_auto(GStrv) events = output_split_events(event_lists);
    /* The source applies --where; applying it again would copy the whole result. */
    g_autoptr(GPtrArray) where = g_steal_pointer(&options->filter.where);
    struct store_query query = {
        .events = events, .where = where, .default_event_only = !events && output_shows_one_event(output)};
    if (!range_parse_times(from, to, &query.from_unix_ns, &query.to_unix_ns, error) ||
        (!clickhouse && !check_events(events, error)) ||
        !output_check(output, (const char *const *)events, error))
        return 1;
    AUTO(symbol_files) symbols = symbol_files_create(symbol_folders, error);
    if (!symbols)
        return 1;

    const char *directory = store ? store : DEFAULT_STORE_DIRECTORY;
    AUTO(profile)
    profile = clickhouse ? query_fleet(clickhouse, &query, &options->view.naming, error)
                         : store_query(directory, &query, error);
    if (!profile)
        return 1;
    if (!clickhouse)
        tell_of_differences(directory, &query, profile);
    name_afterwards(symbols, &profile);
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
