/* hearth diff: what changed between two profiles. */
#include <string.h>

#include "base/notice.h"
#include "base/units.h"
#include "cli/command.h"
#include "cli/output/notices.h"
#include "cli/output/output.h"
#include "import/import.h"
#include "profile/model/length.h"
#include "profile/views/selection.h"
#include "symbolize/afterwards.h"

/* Lengths that differ by less are not worth a notice. */
#define NOTICED_LENGTH_RATIO 1.1

extern const struct command diff_command;

static struct profile *read_input(const char *path, char **events, GError **error)
{
    bool names_one = events && !events[1] && strcmp(events[0], "all") != 0;
    struct import_options import = {.event = names_one ? events[0] : NULL};
    AUTO(profile) profile = import_files((const char *[]){path, NULL}, &import, error);
    struct selection selection;
    for (; profile && events && *events; events++) {
        if (strcmp(*events, "all") != 0 && !selection_find(profile, *events, &selection, error)) {
            g_prefix_error(error, "%s: ", path);
            return NULL;
        }
    }
    return g_steal_pointer(&profile);
}

/* A NULL event is the default. Events and measures that an input lacks are refused elsewhere. */
static bool check_units(const struct profile *before, const struct profile *after, const char *event,
                        const char *measure, GError **error)
{
    event = event ? event : selection_shared_default(before, after, NULL);
    struct selection old, new;
    enum measure chosen;
    if (!event || !selection_find(before, event, &old, NULL) || !selection_find(after, event, &new, NULL) ||
        !selection_measure(&new.event, measure, &chosen, NULL) ||
        !(old.event.measures & MEASURE_BIT(MEASURE_COUNT)))
        return true;
    bool has_only_count = (old.event.measures & new.event.measures) == MEASURE_BIT(MEASURE_COUNT);
    return (chosen != MEASURE_COUNT && !has_only_count) ||
           strcmp(old.event.count_unit, new.event.count_unit) == 0 ||
           fail(error, "%s in %s cannot be compared with %s in %s", event, old.event.count_unit, event,
                new.event.count_unit);
}

/* A page is passed on, so it gets the folders only where nothing else tells the two apart. */
static void name_inputs(struct export_options *options, char *const *files)
{
    g_autofree char *before = g_path_get_basename(files[0]), *after = g_path_get_basename(files[1]);
    bool are_alike = strcmp(before, after) == 0;
    options->before_file = g_strdup(are_alike ? files[0] : before);
    options->after_file = g_strdup(are_alike ? files[1] : after);
}

static double length_ratio(const struct profile *before, const struct profile *after, const char *event)
{
    return (double)length_of_event_ns(after, event) / (double)MAX(length_of_event_ns(before, event), 1);
}

static const char *first_event(const struct profile *before, const struct profile *after, char *const *events)
{
    return events ? events[0] : selection_shared_default(before, after, NULL);
}

static bool scale_per_second(struct profile *before, const struct profile *after, char *const *files,
                             char *const *events, GError **error)
{
    if (!length_recorded_ns(before) || !length_recorded_ns(after))
        return fail(error, "%s does not say for how long it was recorded, so --per-second cannot apply",
                    files[length_recorded_ns(before) ? 1 : 0]);
    for (event_id id = 0; id < profile_event_count(before); id++) {
        const char *name = profile_event(before, id)->name;
        if (!event_has_trait(name, EVENT_IS_LEVEL))
            length_scale(before, id, length_ratio(before, after, name));
    }
    g_autofree char *text =
        g_strdup_printf("%.4g", length_ratio(before, after, first_event(before, after, events)));
    profile_set_fact(before, FACT_SCALED_BY, text);
    return true;
}

static void suggest_per_second(const struct profile *before, const struct profile *after, char *const *events)
{
    const char *event = first_event(before, after, events);
    int64_t before_ns = length_of_event_ns(before, event), after_ns = length_of_event_ns(after, event);
    int64_t shorter_ns = MIN(before_ns, after_ns), longer_ns = MAX(before_ns, after_ns);
    if (!shorter_ns || (double)longer_ns < NOTICED_LENGTH_RATIO * (double)shorter_ns || !event ||
        (event_has_trait(event, EVENT_IS_LEVEL) && !(events && events[1])))
        return;
    g_autofree char *old = format_duration(before_ns), *new = format_duration(after_ns);
    notice("BEFORE lasts %s and AFTER %s, so steady work shows as a change; --per-second compares rates", old,
           new);
}

static int run(int argc, char **argv, GError **error)
{
    g_auto(GStrv) event_lists = NULL, symbol_folders = NULL, files = NULL;
    gboolean normalize = FALSE, per_second = FALSE;
    const GOptionEntry entries[] = {
        {"event", 'e', 0, G_OPTION_ARG_FILENAME_ARRAY, &event_lists,
         "The event to compare (cpu, or else the first that both have)", "EVENT"},
        {"normalize", 'n', 0, G_OPTION_ARG_NONE, &normalize, "Scale BEFORE to the total of AFTER", NULL},
        {"per-second", 0, 0, G_OPTION_ARG_NONE, &per_second, "Scale BEFORE to the length of AFTER", NULL},
        SYMBOLS_OPTION(&symbol_folders),
        G_OPTION_ENTRY_NULL,
    };
    AUTO(output_options) output = output_options_create();
    g_autoptr(GOptionContext) context = command_options(&diff_command, entries);
    g_option_context_add_group(context, output_options_group(output));
    if (!command_parse(context, argc, argv, &files, NULL, error) || !output_check(output, NULL, error))
        return 1;
    if (g_strv_length(files) != 2)
        return fail_usage(error, "diff needs two files: BEFORE and AFTER");
    if (strcmp(files[0], "-") == 0 && strcmp(files[1], "-") == 0)
        return fail_usage(error, "only one of the two files can be standard input");
    if (normalize && per_second)
        return fail_usage(error, "give either --normalize or --per-second");
    if (!output_spare_inputs(output, files, error))
        return 1;
    AUTO(symbol_files) symbols = symbol_files_create(symbol_folders, error);
    if (!symbols)
        return 1;

    g_auto(GStrv) events = output_split_events(event_lists);
    AUTO(profile) before = read_input(files[0], events, error);
    AUTO(profile) after = before ? read_input(files[1], events, error) : NULL;
    if (!after)
        return 1;
    for (size_t i = 0; i < (events ? g_strv_length(events) : 1); i++) {
        if (!check_units(before, after, events ? events[i] : NULL,
                         output_export_options(output)->view.measure, error))
            return 1;
    }
    if (!per_second)
        suggest_per_second(before, after, events);
    else if (!scale_per_second(before, after, files, events, error))
        return 1;
    name_afterwards(symbols, &before);
    name_afterwards(symbols, &after);
    name_inputs(output_export_options(output), files);
    output_notice_empty_filter(&(struct export_request){
        .profile = after, .before = before, .options = output_export_options(output)});
    return !output_write_difference(output, before, after, (const char *const *)events, normalize, error);
}

const struct command diff_command = {
    .name = "diff",
    .summary = "Show what changed between two profiles",
    .usage = "BEFORE AFTER [OPTION]...",
    .examples = "Examples:\n"
                "  hearth diff old.pb.gz new.pb.gz\n"
                "  hearth diff old.pb.gz new.pb.gz --normalize -o change.html\n"
                "  hearth diff quiet.pb.gz spike.pb.gz --per-second\n"
                "  hearth diff old.jfr new.pb.gz -e cpu -o change.svg\n",
    .run = run,
};
