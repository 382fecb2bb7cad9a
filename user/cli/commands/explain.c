/* hearth explain: why a program was slow, from files, a live target, a store or a fleet. */
#include <fcntl.h>
#include <string.h>

#include "agent/source/source.h"
#include "base/clock.h"
#include "base/notice.h"
#include "base/units.h"
#include "cli/command.h"
#include "cli/output/explanation.h"
#include "cli/output/output.h"
#include "cli/output/ranges.h"
#include "cli/target/recording.h"
#include "export/findings.h"
#include "import/import.h"
#include "profile/views/where_miss.h"
#include "store/query.h"
#include "symbolize/afterwards.h"

#define USUAL_DURATION_NS (10 * NS_PER_S)
#define USUAL_RECORDING "hearth-explain.pb.gz"
#define FREQUENCY_HZ 99

extern const struct command explain_command;

struct arguments {
    char **files, **launch, **conditions, **event_lists, **symbol_folders;
    char *store, *clickhouse, *from, *to, *duration, *output;
    gboolean json;
    struct filter filter;
    struct symbol_files *symbols;
};

static void clear_arguments(struct arguments *arguments)
{
    g_strfreev(arguments->files);
    g_strfreev(arguments->launch);
    g_strfreev(arguments->conditions);
    g_strfreev(arguments->event_lists);
    g_strfreev(arguments->symbol_folders);
    symbol_files_destroy(arguments->symbols);
    g_free(arguments->store);
    g_free(arguments->clickhouse);
    g_free(arguments->from);
    g_free(arguments->to);
    g_free(arguments->duration);
    g_free(arguments->output);
    filter_clear(&arguments->filter);
}

static bool check_input(const struct arguments *arguments, bool is_live, GError **error)
{
    int inputs = (arguments->files[0] != NULL) + is_live + (arguments->store != NULL) +
                 (arguments->clickhouse != NULL);
    if (inputs != 1)
        return fail_usage(
            error,
            "explain takes %s of these: files, a target (-p, --cgroup, -a or -- COMMAND), --store "
            "or --clickhouse",
            inputs ? "only one" : "one");
    if (is_live && (arguments->from || arguments->to))
        return fail_usage(error, "--from and --to are for what has been recorded; give a target -d");
    if (!is_live && (arguments->duration || arguments->output || arguments->event_lists))
        return fail_usage(error, "-d, -e and -o are for recording a target");
    if (arguments->output && !g_str_has_suffix(arguments->output, ".pb.gz"))
        return fail_usage(error, "-o names a recording, which ends in .pb.gz");
    return true;
}

static bool parse(struct arguments *arguments, struct target *target, int argc, char **argv, GError **error)
{
    const GOptionEntry entries[] = {
        {"store", 0, 0, G_OPTION_ARG_FILENAME, &arguments->store, "Explain what an agent has stored", "DIR"},
        {"clickhouse", 0, 0, G_OPTION_ARG_FILENAME, &arguments->clickhouse, "Explain what a fleet has pushed",
         "URL"},
        {"from", 0, 0, G_OPTION_ARG_FILENAME, &arguments->from,
         "In files an offset such as 10s; otherwise a time such as -15m", "WHEN"},
        {"to", 0, 0, G_OPTION_ARG_FILENAME, &arguments->to, "Likewise", "WHEN"},
        {"where", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &arguments->conditions,
         "Keep samples by label; * matches anything, != drops (may repeat)", "KEY=VALUE"},
        {"duration", 'd', 0, G_OPTION_ARG_FILENAME, &arguments->duration,
         "Record a target for this long (10s; a command until it exits)", "DURATION"},
        {"event", 'e', 0, G_OPTION_ARG_FILENAME_ARRAY, &arguments->event_lists,
         "Record these too, such as inuse", "EVENT,..."},
        {"output", 'o', 0, G_OPTION_ARG_FILENAME, &arguments->output,
         "Keep a target's recording here (" USUAL_RECORDING ")", "FILE"},
        {"json", 0, 0, G_OPTION_ARG_NONE, &arguments->json, "Write the findings as JSON", NULL},
        SYMBOLS_OPTION(&arguments->symbol_folders),
        G_OPTION_ENTRY_NULL,
    };
    g_autoptr(GOptionContext) context = command_options(&explain_command, entries);
    g_option_context_add_group(context, target_options(target));
    if (!command_parse(context, argc, argv, &arguments->files, &arguments->launch, error))
        return false;
    for (char **condition = arguments->conditions; condition && *condition; condition++) {
        if (!filter_add_where(&arguments->filter, *condition, error))
            return false;
    }
    return check_input(arguments, arguments->launch || target_is_named(target), error) &&
           (arguments->symbols = symbol_files_create(arguments->symbol_folders, error));
}

static void append_option(GString *command, const char *option, const char *value)
{
    if (value) {
        command_line_append(command, option);
        command_line_append(command, value);
    }
}

static void print(const struct arguments *arguments, const struct profile *profile, const char *source)
{
    g_autoptr(GString) command = g_string_new(source);
    for (char **folder = arguments->symbol_folders; folder && *folder; folder++)
        append_option(command, "--symbols", *folder);
    AUTO(explanation) explanation = explain(profile, command->str);
    if (!arguments->json) {
        explanation_print(explanation, stdout);
        return;
    }
    g_autoptr(GString) text = g_string_new(NULL);
    findings_append_json(text, explanation);
    puts(text->str);
    if (explanation->caveat)
        notice("%s", explanation->caveat);
}

static void print_of_files(const struct arguments *arguments, const struct profile *profile,
                           const char *const *files)
{
    g_autoptr(GString) source = report_command_of(files);
    append_option(source, "--from", arguments->from);
    append_option(source, "--to", arguments->to);
    for (char **condition = arguments->conditions; condition && *condition; condition++)
        append_option(source, "--where", *condition);
    AUTO(profile)
    kept = filter_keeps_all(&arguments->filter)
               ? NULL
               : filter_apply(&arguments->filter, profile, &(struct naming){0});
    g_autofree char *miss = where_explain_miss_in(arguments->filter.where, profile);
    if (miss)
        notice("%s", miss);
    print(arguments, kept ? kept : profile, source->str);
}

static bool explain_files(struct arguments *arguments, GError **error)
{
    if (!range_parse_offsets(arguments->from, arguments->to, &arguments->filter, error))
        return false;
    const char *const *files = (const char *const *)arguments->files;
    AUTO(profile)
    profile =
        import_files(files, &(struct import_options){.by_time = arguments->from || arguments->to}, error);
    if (!profile || !range_check_offsets(profile, &arguments->filter, error))
        return false;
    name_afterwards(arguments->symbols, &profile);
    print_of_files(arguments, profile, files);
    return true;
}

static bool explain_history(const struct arguments *arguments, GError **error)
{
    struct source origin;
    struct source_query query = {.where = arguments->filter.where, .keeps_where_keys = true};
    if (!source_choose(arguments->store, arguments->clickhouse, &origin, error) ||
        !range_parse_times(arguments->from, arguments->to, &query.from_unix_ns, &query.to_unix_ns, error))
        return false;
    struct source_history past = source_history(&origin, &query);
    AUTO(profile) profile = history_load(&past.history, error);
    if (!profile)
        return false;
    /* That nothing stands out would be false comfort. */
    if (!profile_window_count(profile))
        return fail(error, "nothing was recorded in that time");
    size_t samples;
    profile_samples(profile, &samples);
    struct store_query asked = {query.from_unix_ns, query.to_unix_ns, .where = query.where};
    g_autofree char *miss =
        arguments->store && !samples ? store_explain_miss(arguments->store, &asked) : NULL;
    if (miss)
        return fail(error, "%s", miss);
    name_afterwards(arguments->symbols, &profile);
    g_autofree char *source = history_command(&past.history, profile);
    print(arguments, profile, source);
    return true;
}

/* All that a rule reads and this machine has, but for what traps on every call of the allocator. A whole
 * machine gets no probes for alloc, and no faults, whose stacks have no budget and include hearth's own. */
static char **choose_events(const struct arguments *arguments, const struct target *target)
{
    static const char *const wanted[] = {"wall", "wakeup", "lock", "tasks", "faults",
                                         "tcp",  "pause",  "heap", "alloc"};
    g_autoptr(GStrvBuilder) events = g_strv_builder_new();
    AUTO(machine) machine = NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(wanted); i++) {
        bool is_too_dear = (strcmp(wanted[i], "alloc") == 0 || strcmp(wanted[i], "faults") == 0) &&
                           target_for_capture(target)->scope == CAPTURE_MACHINE;
        if (!i || (!is_too_dear && capture_check_event(&machine, wanted[i], NULL)))
            g_strv_builder_add(events, wanted[i]);
    }
    g_auto(GStrv) more = output_split_events(arguments->event_lists);
    if (more)
        g_strv_builder_addv(events, (const char **)more);
    return g_strv_builder_end(events);
}

/* The evidence must be kept somewhere, also when the working directory takes no files. */
static char *choose_recording(const struct arguments *arguments, GError **error)
{
    if (arguments->output || faccessat(AT_FDCWD, ".", W_OK, AT_EACCESS) == 0)
        return g_strdup(arguments->output ? arguments->output : USUAL_RECORDING);
    g_autofree char *directory = g_dir_make_tmp("hearth-XXXXXX", error);
    return directory ? g_build_filename(directory, USUAL_RECORDING, NULL) : NULL;
}

static int explain_target(const struct arguments *arguments, struct target *target, GError **error)
{
    int64_t duration_ns = arguments->launch ? 0 : USUAL_DURATION_NS;
    if (!command_parse_duration(arguments->duration, &duration_ns, error) ||
        !target_resolve(target, arguments->launch, false, error) || !capture_check_machine(error))
        return 1;
    g_auto(GStrv) events = choose_events(arguments, target);
    struct capture_options options = {.events = (const char *const *)events, .frequency_hz = FREQUENCY_HZ};
    g_autofree char *path =
        capture_check_options(&options, error) ? choose_recording(arguments, error) : NULL;
    if (!path)
        return 1;
    AUTO(output_options) output = output_options_create();
    output_add_file(output, path);
    if (!output_check(output, NULL, error))
        return 1;
    notice("in a JVM, %s breakpoints for as long as this records",
           g_strv_contains(options.events, "alloc") ? "pause and alloc place" : "pause places");
    AUTO(capture) capture = NULL;
    AUTO(profile) profile = recording_run(target, options, duration_ns, NULL, &capture, error);
    if (!profile)
        return 1;
    name_afterwards(arguments->symbols, &profile);
    if (output_write(output, profile, NULL, error))
        notice("wrote the recording %s", path);
    print_of_files(arguments, profile, (const char *[]){path, NULL});
    fflush(stdout);
    g_clear_pointer(&capture, capture_destroy);
    return target_finish(target);
}

static int run(int argc, char **argv, GError **error)
{
    __attribute__((cleanup(clear_arguments))) struct arguments arguments = {0};
    AUTO(target) target = target_create();
    if (!parse(&arguments, target, argc, argv, error))
        return 1;
    if (arguments.files[0])
        return !explain_files(&arguments, error);
    if (arguments.store || arguments.clickhouse)
        return !explain_history(&arguments, error);
    return explain_target(&arguments, target, error);
}

const struct command explain_command = {
    .name = "explain",
    .summary = "Say why a program was slow, in a few sentences",
    .usage = "(FILE... | -p PID | --cgroup PATH | -a | --store DIR | --clickhouse URL) [OPTION]... | "
             "[OPTION]... -- COMMAND [ARG]...",
    .examples = "A target is recorded with wall, wakeup, lock, tasks, tcp, pause and heap; and, but for -a,\n"
                "with faults and alloc.\n"
                "In a JVM, pause and alloc place breakpoints, which are taken out at the end.\n\n"
                "Examples:\n"
                "  sudo hearth explain -p 1234\n"
                "  sudo hearth explain --cgroup /sys/fs/cgroup/system.slice/shop.service -d 30s\n"
                "  hearth explain hearth.pb.gz --from 10s --json\n"
                "  sudo hearth explain --store /var/lib/hearth --from -15m --where service=shop\n",
    .run = run,
};
