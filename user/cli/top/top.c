/* hearth top: the hottest frames, live. */
#include <string.h>

#include "base/clock.h"
#include "base/notice.h"
#include "base/units.h"
#include "cli/command.h"
#include "cli/output/output.h"
#include "cli/target/target.h"
#include "cli/top/screen.h"
#include "profile/model/merge.h"

extern const struct command top_command;

#define DEFAULT_FREQUENCY_HZ 99
#define MIN_INTERVAL_NS (100 * NS_PER_MS)
#define PIPE_ROWS 20
/* A resized window is noticed only when the keys are read. */
#define REDRAW_NS (250 * NS_PER_MS)

struct top {
    struct target *target;
    struct output_options *output;
    struct capture *capture;
    struct top_screen *screen; /* NULL without a terminal */
    char **events;
    int64_t interval_ns, history_ns, duration_ns;
    GQueue history; /* the latest intervals' profiles, oldest first */
};

static void top_clear(struct top *top)
{
    top_screen_destroy(top->screen);
    g_queue_clear_full(&top->history, (GDestroyNotify)profile_destroy);
    if (top->capture)
        capture_destroy(top->capture);
    target_destroy(top->target);
    output_options_destroy(top->output);
    g_strfreev(top->events);
}

static bool print_interval(const struct top *top, const struct profile *profile, GError **error)
{
    bool is_text = !output_has_format(top->output) && !output_has_files(top->output);
    if (is_text) {
        g_autoptr(GDateTime) now = g_date_time_new_now_local();
        g_autofree char *time = g_date_time_format(now, "%T"),
                        *duration = format_duration(profile_time_range(profile).duration_ns);
        printf("--- %s, %s\n", time, duration);
        fflush(stdout);
    }
    return output_write(top->output, profile, (const char *const *)top->events, error);
}

/* A single interval has too few samples to keep the rows still, so the screen shows the last few together. */
static bool show_interval(struct top *top, struct profile *profile, GError **error)
{
    g_queue_push_tail(&top->history, profile);
    if (top->history.length > MAX(top->history_ns / top->interval_ns, 1))
        profile_destroy(g_queue_pop_head(&top->history));
    AUTO(profile) sum = profile_create();
    for (const GList *link = top->history.head; link; link = link->next) {
        if (!profile_merge(sum, link->data, error))
            return false;
    }
    profile_set_fact(sum, "command", target_description(top->target));
    profile_set_fact(sum, "host", g_get_host_name());
    profile_set_fact(sum, "version", HEARTH_VERSION);
    const struct export_options *options = output_export_options(top->output);
    top_screen_offer(top->screen, filter_keeps_all(&options->filter)
                                      ? g_steal_pointer(&sum)
                                      : filter_apply(&options->filter, sum, &options->view.naming));
    return true;
}

static bool end_interval(struct top *top, GError **error)
{
    AUTO(profile) profile = capture_take(top->capture, error);
    if (!profile)
        return false;
    return top->screen ? show_interval(top, g_steal_pointer(&profile), error)
                       : print_interval(top, profile, error);
}

/* A failure is said on the screen, and ends nothing. */
static void save(const struct top *top)
{
    const struct profile *profile = top_screen_profile(top->screen);
    if (!profile) {
        top_screen_say(top->screen, "There is nothing to save yet");
        return;
    }
    g_autoptr(GDateTime) now = g_date_time_new_now_local();
    g_autofree char *path = g_date_time_format(now, "hearth-top-%Y%m%d-%H%M%S.pb.gz");
    AUTO(output_options) recording = output_options_create();
    output_add_file(recording, path);
    bool has_files = output_has_files(top->output);
    g_autoptr(GError) error = NULL;
    bool saved =
        output_write(has_files ? top->output : recording, profile, (const char *const *)top->events, &error);
    g_autofree char *message = saved ? g_strconcat("Saved ", has_files ? "to the files of -o" : path, NULL)
                                     : g_strdup(error->message);
    top_screen_say(top->screen, message);
    notice("%s", message);
}

/* Returns TARGET_RUNNING once the deadline has passed. */
static enum target_state wait_for(const struct top *top, int64_t deadline_ns)
{
    if (!top->screen)
        return target_wait(top->target, top->capture, deadline_ns, -1);
    for (;;) {
        enum top_request request = top_screen_update(top->screen);
        if (request == TOP_QUIT)
            return TARGET_INTERRUPTED;
        if (request == TOP_SAVE) {
            save(top);
            continue;
        }
        int64_t now_ns = clock_monotonic_ns();
        if (now_ns >= deadline_ns)
            return TARGET_RUNNING;
        enum target_state state =
            target_wait(top->target, top->capture, MIN(deadline_ns, now_ns + REDRAW_NS), STDIN_FILENO);
        if (state == TARGET_ENDED || state == TARGET_INTERRUPTED)
            return state;
    }
}

static bool watch(struct top *top, GError **error)
{
    int64_t deadline_ns = clock_monotonic_ns();
    int64_t end_ns = top->duration_ns ? add_saturating(deadline_ns, top->duration_ns) : INT64_MAX;
    for (;;) {
        deadline_ns = MIN(MAX(add_saturating(deadline_ns, top->interval_ns), clock_monotonic_ns()), end_ns);
        if (wait_for(top, deadline_ns) != TARGET_RUNNING || deadline_ns == end_ns)
            break;
        if (!end_interval(top, error))
            return false;
    }
    return capture_stop(top->capture, error) && (top->screen || end_interval(top, error));
}

static bool parse_times(struct top *top, const char *interval, const char *history, const char *duration,
                        GError **error)
{
    if (!parse_duration(interval ? interval : "1s", &top->interval_ns, error) ||
        !parse_duration(history ? history : "5s", &top->history_ns, error) ||
        !command_parse_duration(duration, &top->duration_ns, error))
        return false;
    return top->interval_ns >= MIN_INTERVAL_NS || fail_usage(error, "the interval must be at least 100ms");
}

static bool parse_arguments(struct top *top, int argc, char **argv, int *frequency_hz, GError **error)
{
    g_auto(GStrv) event_lists = NULL, launch = NULL;
    g_autofree char *interval = NULL, *history = NULL, *duration = NULL;
    const GOptionEntry entries[] = {
        {"event", 'e', 0, G_OPTION_ARG_FILENAME_ARRAY, &event_lists, "The events to count (cpu)",
         "EVENT,..."},
        {"frequency", 'F', 0, G_OPTION_ARG_INT, frequency_hz, "Samples a second on each CPU (99)", "HZ"},
        {"interval", 'i', 0, G_OPTION_ARG_FILENAME, &interval, "The time between updates (1s)", "DURATION"},
        {"history", 0, 0, G_OPTION_ARG_FILENAME, &history, "How much time the screen adds up (5s)",
         "DURATION"},
        {"duration", 'd', 0, G_OPTION_ARG_FILENAME, &duration, "Stop after this long", "DURATION"},
        G_OPTION_ENTRY_NULL,
    };
    output_set_default_format(top->output, "top");
    output_export_options(top->output)->limit = PIPE_ROWS;
    g_autoptr(GOptionContext) context = command_options(&top_command, entries);
    g_option_context_add_group(context, target_options(top->target));
    g_option_context_add_group(context, output_options_group(top->output));
    if (!command_parse(context, argc, argv, NULL, &launch, error) ||
        !parse_times(top, interval, history, duration, error))
        return false;
    if (*frequency_hz < 1)
        return fail_usage(error, "the frequency must be at least 1");
    top->events = output_split_events(event_lists);
    top->events = top->events ? top->events : g_strsplit("cpu", ",", -1);
    return target_resolve(top->target, launch, true, error) &&
           output_check(top->output, (const char *const *)top->events, error);
}

/* The screen hides the notice that says so. */
static void tell_of_children(const struct top *top)
{
    if (!target_left_out(top->target))
        return;
    g_autofree char *message =
        g_strdup_printf("Leaving out %s; add --children", target_left_out(top->target));
    top_screen_say(top->screen, message);
}

static int run(int argc, char **argv, GError **error)
{
    __attribute__((cleanup(top_clear))) struct top top = {target_create(), .output = output_options_create()};
    int frequency_hz = DEFAULT_FREQUENCY_HZ;
    if (!parse_arguments(&top, argc, argv, &frequency_hz, error))
        return 1;
    struct capture_options options = {.events = (const char *const *)top.events,
                                      .frequency_hz = frequency_hz};
    if (!capture_check_options(&options, error) || !target_prepare(top.target, error))
        return 1;
    options.target = *target_for_capture(top.target);
    top.capture = capture_create(&options, error);
    if (!top.capture)
        return 1;
    if (isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) && !output_has_format(top.output) &&
        g_strcmp0(g_getenv("TERM"), "dumb") != 0) {
        top.screen = top_screen_create(target_description(top.target), top.events[0],
                                       output_export_options(top.output), error);
        if (!top.screen)
            return 1;
        tell_of_children(&top);
    }
    bool watched =
        capture_start(top.capture, error) && target_release(top.target, error) && watch(&top, error);
    g_clear_pointer(&top.screen, top_screen_destroy);
    return watched ? target_finish(top.target) : 1;
}

const struct command top_command = {
    .name = "top",
    .summary = "Watch the hottest functions and Java methods, live",
    .usage = "[TARGET] [OPTION]...",
    .examples = "Examples:\n"
                "  sudo hearth top\n"
                "  sudo hearth top -p 1234 -e cpu,offcpu --hide-idle\n"
                "  sudo hearth top -p 1234 -i 10s --json >> top.log\n",
    .run = run,
};
