/* hearth record */
#include "base/units.h"
#include "cli/command.h"
#include "cli/output/explanation.h"
#include "cli/output/output.h"
#include "cli/output/summary.h"
#include "cli/target/recording.h"

enum {
    DEFAULT_FREQUENCY_HZ = 99
};

extern const struct command record_command;

struct arguments {
    char **event_lists;
    char **events;
    int frequency_hz;
    char *duration;
    char *java;
    gboolean exact;
    char *min_wait;
    char *states;
    char **launch;
};

static void clear_arguments(struct arguments *arguments)
{
    g_strfreev(arguments->event_lists);
    g_strfreev(arguments->events);
    g_strfreev(arguments->launch);
    g_free(arguments->duration);
    g_free(arguments->java);
    g_free(arguments->min_wait);
    g_free(arguments->states);
}

static bool parse(struct arguments *arguments, struct target *target, struct output_options *output, int argc,
                  char **argv, GError **error)
{
    const GOptionEntry entries[] = {
        {"event", 'e', 0, G_OPTION_ARG_FILENAME_ARRAY, &arguments->event_lists,
         "What to record (default: cpu); the events are listed below", "EVENT,..."},
        {"frequency", 'F', 0, G_OPTION_ARG_INT, &arguments->frequency_hz,
         "Samples a second on each CPU (default: 99)", "HZ"},
        {"duration", 'd', 0, G_OPTION_ARG_FILENAME, &arguments->duration, "End after this long, such as 30s",
         "DURATION"},
        {"java", 0, 0, G_OPTION_ARG_FILENAME, &arguments->java,
         "Read JVMs from outside (auto), or only their perf maps", "auto|perfmap"},
        {"exact", 0, 0, G_OPTION_ARG_NONE, &arguments->exact,
         "Take a stack at every context switch, whatever it costs", NULL},
        {"min-wait", 0, 0, G_OPTION_ARG_FILENAME, &arguments->min_wait, "Leave out waits shorter than this",
         "DURATION"},
        {"state", 0, 0, G_OPTION_ARG_FILENAME, &arguments->states,
         "Only waits in these states: interruptible, uninterruptible, idle, stopped", "STATE,..."},
        G_OPTION_ENTRY_NULL,
    };
    g_autoptr(GOptionContext) context = command_options(&record_command, entries);
    g_option_context_add_group(context, target_options(target));
    g_option_context_add_group(context, output_options_group(output));
    if (!command_parse(context, argc, argv, NULL, &arguments->launch, error))
        return false;
    arguments->events = output_split_events(arguments->event_lists);
    if (!arguments->events)
        arguments->events = g_strsplit("cpu", ",", -1);
    return true;
}

static bool read_options(const struct arguments *arguments, struct capture_options *options,
                         int64_t *duration_ns, GError **error)
{
    *options = (struct capture_options){
        .events = (const char *const *)arguments->events,
        .frequency_hz = (unsigned)arguments->frequency_hz,
        .exact = arguments->exact,
        .java_perf_map = g_strcmp0(arguments->java, "perfmap") == 0,
        .wait_states = arguments->states,
    };
    if (arguments->java && !options->java_perf_map && g_strcmp0(arguments->java, "auto") != 0)
        return fail_usage(error, "--java takes auto or perfmap, not '%s'", arguments->java);
    return command_parse_duration(arguments->duration, duration_ns, error) &&
           (!arguments->min_wait || parse_duration(arguments->min_wait, &options->min_wait_ns, error)) &&
           capture_check_options(options, error);
}

static bool write_results(struct output_options *output, const struct profile *profile,
                          const char *const *events, bool by_default, GError **error)
{
    bool written = output_write(output, profile, events, error);
    explanation_print_first(profile, output_export_options(output), output_recording(output), stderr);
    if (by_default)
        output_print_top_ten(output, profile, strcmp(events[0], "all") == 0 ? NULL : events[0], stderr, NULL);
    summary_print(profile, stderr);
    if (written && by_default)
        fputs(
            "Wrote hearth.html, to open in a browser, and the recording hearth.pb.gz, for 'hearth report'.\n",
            stderr);
    return written;
}

static int run(int argc, char **argv, GError **error)
{
    __attribute__((cleanup(clear_arguments))) struct arguments arguments = {.frequency_hz =
                                                                                DEFAULT_FREQUENCY_HZ};
    AUTO(target) target = target_create();
    AUTO(output_options) output = output_options_create();
    struct capture_options options;
    int64_t duration_ns = 0;
    if (!parse(&arguments, target, output, argc, argv, error) ||
        !read_options(&arguments, &options, &duration_ns, error) ||
        !target_resolve(target, arguments.launch, false, error))
        return 1;
    bool by_default = !output_has_files(output) && !output_has_format(output);
    if (by_default) {
        output_add_file(output, "hearth.pb.gz");
        output_add_file(output, "hearth.html");
    }
    if (!capture_check_machine(error) || !output_check(output, options.events, error))
        return 1;

    AUTO(capture) capture = NULL;
    AUTO(profile) profile = recording_run(target, options, duration_ns, NULL, &capture, error);
    if (!profile)
        return 1;
    write_results(output, profile, options.events, by_default, error);
    g_clear_pointer(&capture, capture_destroy);
    return target_finish(target);
}

const struct command record_command = {
    .name = "record",
    .summary = "Profile a command, processes, a cgroup or the whole machine",
    .usage = "(-p PID | --cgroup PATH | -a) [OPTION]... | [OPTION]... -- COMMAND [ARG]...",
    .event_list = EVENTS_LISTED,
    .examples = "Examples:\n"
                "  sudo hearth record -o profile.svg -- java -jar app.jar\n"
                "  sudo hearth record -p 1234 -e wall,wakeup -d 30s\n"
                "  sudo hearth record -p $(cat /run/nginx.pid) --children -d 30s\n"
                "  sudo hearth record --follow -e cpu,faults -o app.%e.svg -- ./startup.sh\n",
    .run = run,
};
