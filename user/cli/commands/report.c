/* hearth report: recordings and other tools' files, in any output format. */
#include <string.h>

#include "base/notice.h"
#include "cli/command.h"
#include "cli/output/blind_spots.h"
#include "cli/output/notices.h"
#include "cli/output/output.h"
#include "cli/output/ranges.h"
#include "import/import.h"
#include "profile/model/calls.h"
#include "profile/views/selection.h"
#include "push/push.h"
#include "symbolize/afterwards.h"

extern const struct command report_command;

static bool check_events(const struct profile *profile, char **events, GError **error)
{
    struct selection selection;
    for (; events && *events; events++) {
        if (strcmp(*events, "all") != 0 && !selection_find(profile, *events, &selection, error))
            return false;
    }
    return true;
}

static bool push_all(char **pushes, const struct profile *profile, const struct export_options *options,
                     GError **error)
{
    AUTO(profile)
    filtered = filter_keeps_all(&options->filter)
                   ? NULL
                   : filter_apply(&options->filter, profile, &options->view.naming);
    for (; *pushes; pushes++) {
        if (!push_profile(*pushes, filtered ? filtered : profile, error))
            return false;
    }
    return true;
}

static bool shows_timed_calls(const struct profile *profile, char **events)
{
    event_id figures;
    return profile_find_event(profile, EVENT_CALL_FIGURES, &figures) &&
           (!events || strcmp(events[0], EVENT_CALLS) == 0);
}

static void tell_of_unseen_waits(const struct profile *profile, char *const *events)
{
    struct selection shown;
    if (!selection_find(profile, events ? events[0] : NULL, &shown, NULL) ||
        !event_has_trait(shown.event.name, EVENT_HAS_SINGLE_WAITS))
        return;
    g_autoptr(GPtrArray) sentences = blind_spots_of_waits(profile);
    for (guint i = 0; i < sentences->len; i++)
        notice("%s", (const char *)sentences->pdata[i]);
}

static int run(int argc, char **argv, GError **error)
{
    g_auto(GStrv) event_lists = NULL, symbol_folders = NULL, pushes = NULL, files = NULL;
    g_autofree char *thread_dump = NULL, *from = NULL, *to = NULL;
    const GOptionEntry entries[] = {
        {"event", 'e', 0, G_OPTION_ARG_FILENAME_ARRAY, &event_lists,
         "The event to show (cpu, or else the first with samples)", "EVENT"},
        {"thread-dump", 0, 0, G_OPTION_ARG_FILENAME, &thread_dump, "Take thread names from this thread dump",
         "FILE"},
        {"from", 0, 0, G_OPTION_ARG_FILENAME, &from, "Skip this much of the recording, such as 10s",
         "OFFSET"},
        {"to", 0, 0, G_OPTION_ARG_FILENAME, &to, "Stop this long after the recording's start", "OFFSET"},
        {"push", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &pushes, PUSH_HELP, "KIND=URL"},
        SYMBOLS_OPTION(&symbol_folders),
        G_OPTION_ENTRY_NULL,
    };
    AUTO(output_options) output = output_options_create();
    struct export_options *options = output_export_options(output);
    g_autoptr(GOptionContext) context = command_options(&report_command, entries);
    g_option_context_add_group(context, output_options_group(output));
    if (!command_parse(context, argc, argv, &files, NULL, error))
        return 1;
    if (!files[0])
        return fail_usage(error, "report needs a file to read, or - for standard input");
    /* A file's events may have other measures than hearth's own, so they are checked once it is read. */
    if (!range_parse_offsets(from, to, &options->filter, error) || !output_check(output, NULL, error) ||
        !output_spare_inputs(output, files, error) ||
        !output_spare_inputs(output, (char *[]){thread_dump, NULL}, error) || !push_check(pushes, error))
        return 1;
    AUTO(symbol_files) symbols = symbol_files_create(symbol_folders, error);
    if (!symbols)
        return 1;

    g_auto(GStrv) events = output_split_events(event_lists);
    bool names_one = events && !events[1] && strcmp(events[0], "all") != 0;
    /* A page's time strip needs short windows, of which a push would send each by itself. */
    bool wants_strip = output_writes(output, "html") && !pushes;
    struct import_options import = {.event = names_one ? events[0] : NULL,
                                    .thread_dump = thread_dump,
                                    .by_time = from || to || wants_strip};
    AUTO(profile) profile = import_files((const char *const *)files, &import, error);
    if (!profile || !check_events(profile, events, error))
        return 1;
    /* A timeline is cut at any moment, and not by windows. */
    bool needs_no_window = !pushes && output_writes_only(output, "trace") &&
                           options->filter.from_ns < profile_time_range(profile).duration_ns;
    if (!needs_no_window && !range_check_offsets(profile, &options->filter, error))
        return 1;
    name_afterwards(symbols, &profile);
    if (shows_timed_calls(profile, events) && (options->json || isatty(STDOUT_FILENO)))
        output_set_default_format(output, "methods");
    output_notice_empty_filter(&(struct export_request){.profile = profile, .options = options});
    tell_of_unseen_waits(profile, events);
    bool writes = !pushes || output_has_files(output) || output_has_format(output);
    if (writes && !output_write(output, profile, (const char *const *)events, error))
        return 1;
    return pushes && !push_all(pushes, profile, options, error);
}

const struct command report_command = {
    .name = "report",
    .summary = "Turn recordings and other profilers' files into graphs and tables",
    .usage = "FILE... [OPTION]...",
    .examples = "Examples:\n"
                "  hearth report hearth.pb.gz\n"
                "  hearth report hearth.pb.gz -e offcpu --hide-idle --threads -o waits.svg\n"
                "  hearth report hearth.pb.gz --to 5s -o startup.html\n"
                "  hearth report hearth.pb.gz --symbols build/ -o named.svg\n"
                "  hearth report recording.jfr -o app.%e.folded\n",
    .run = run,
};
