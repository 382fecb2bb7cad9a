/* hearth time: exact counts and durations of named functions and methods. */
#include <signal.h>

#include "base/clock.h"
#include "base/notice.h"
#include "cli/command.h"
#include "cli/output/output.h"
#include "cli/target/recording.h"
#include "profile/model/calls.h"
#include "profile/model/merge.h"
#include "profile/model/timeline.h"
#include "timing/call_parts.h"
#include "timing/timing.h"

#define LOOK_AGAIN_NS (100 * NS_PER_MS)
/* Higher than record's, so that a call of a few milliseconds has samples. */
#define DEFAULT_FREQUENCY_HZ 499

extern const struct command time_command;
static const char *const events[] = {EVENT_CALLS, NULL};

typedef struct session {
    struct target *target;
    struct timing *timing;
    int64_t duration_ns;
    /* With -e: */
    struct capture_options options;
    char **events;
    struct capture *capture;
    int64_t window_end_ns, keep_again_ns;
} Session;

static void clear_session(struct session *session)
{
    capture_destroy(session->capture);
    timing_destroy(session->timing);
    g_strfreev(session->events);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Session, clear_session)

/* For when only followed children are left, which target_wait does not know of. */
static bool is_interrupted_within(int64_t pause_ns)
{
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    sigdelset(&blocked, SIGCHLD);
    return sigtimedwait(&blocked, NULL, &(struct timespec){.tv_nsec = pause_ns}) > 0;
}

/* Has the timeline keep what it knows of the slowest calls so far. It takes at most a twentieth of the time.
 */
static void keep_slow_stretches(struct session *session)
{
    int64_t before_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    capture_keep_stretches(session->capture, timing_slow_stretches(session->timing));
    int64_t cost_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;
    session->keep_again_ns = clock_monotonic_ns() + MAX(TIMELINE_RECENT_NS / 4, 20 * cost_ns);
}

static bool tend_capture(struct session *session, GError **error)
{
    if (clock_monotonic_ns() >= session->keep_again_ns)
        keep_slow_stretches(session);
    int64_t elapsed_ns = clock_monotonic_ns() - capture_started_ns(session->capture);
    if (elapsed_ns < session->window_end_ns)
        return true;
    session->window_end_ns = recording_window_end_ns(elapsed_ns);
    return capture_end_window(session->capture, error);
}

static bool wait_for_end(struct session *session, GError **error)
{
    int64_t deadline_ns = add_saturating(clock_monotonic_ns(), session->duration_ns);
    while (clock_monotonic_ns() < deadline_ns) {
        int64_t next_look_ns = MIN(deadline_ns, clock_monotonic_ns() + LOOK_AGAIN_NS);
        enum target_state state = target_wait(session->target, NULL, next_look_ns, -1);
        if (state == TARGET_INTERRUPTED || (state == TARGET_ENDED && !target_follows(session->target)))
            break;
        if (timing_look_again(session->timing) == 0 && state == TARGET_ENDED)
            break;
        if (state == TARGET_ENDED && is_interrupted_within(LOOK_AGAIN_NS))
            break;
        if (session->capture && !tend_capture(session, error))
            return false;
    }
    return true;
}

/* The recording begins first and ends last, so that it holds every call. */
static bool measure(struct session *session, GError **error)
{
    struct target *target = session->target;
    uid_t uid = geteuid();
    gid_t gid = getegid();
    const struct capture_target *chosen = target_for_capture(target);
    if (chosen->scope == CAPTURE_COMMAND)
        target_command_user(target, &uid, &gid);
    if (!target_prepare(target, error) ||
        (session->events && !recording_start(target, session->options, &session->capture, error)) ||
        !timing_start(session->timing, chosen, uid, gid, error) || !target_release(target, error))
        return false;
    if (chosen->scope != CAPTURE_COMMAND)
        notice("timing %s%s", target_description(target),
               session->duration_ns == INT64_MAX ? "; Ctrl-C ends it" : "");
    session->window_end_ns = recording_window_end_ns(0);
    return wait_for_end(session, error);
}

/* The recording, with the timed calls and their parts in it. */
static struct profile *join_recording(struct session *session, const struct profile *calls, GError **error)
{
    keep_slow_stretches(session);
    AUTO(profile)
    profile = capture_stop(session->capture, error) ? recording_take(session->target, session->capture, error)
                                                    : NULL;
    if (!profile || !profile_merge(profile, calls, error))
        return NULL;
    call_parts_add(profile);
    return g_steal_pointer(&profile);
}

/* What was measured is written even when another name has matched nothing. */
static bool write_results(struct session *session, const struct output_options *output, const char *subject,
                          GError **error)
{
    struct profile *calls = timing_finish(session->timing);
    AUTO(profile) recording = session->capture ? join_recording(session, calls, error) : NULL;
    if (session->capture && !recording)
        return false;
    struct profile *profile = recording ? recording : calls;
    profile_set_fact(profile, "command", subject);
    profile_set_fact(profile, "host", g_get_host_name());
    profile_set_fact(profile, "version", HEARTH_VERSION);
    g_autoptr(GError) mismatch = NULL;
    size_t samples;
    profile_samples(calls, &samples);
    if (timing_check_names(session->timing, &mismatch) && samples == 0)
        notice("none of the named functions was called");
    if ((samples > 0 || !mismatch) && !output_write(output, profile, events, error))
        return false;
    return !mismatch || fail(error, "%s", mismatch->message);
}

/* A call's parts need wakers, and a JVM's pauses. */
static bool choose_events(struct session *session, char *const *lists, int frequency_hz, GError **error)
{
    g_auto(GStrv) chosen = output_split_events(lists);
    if (!chosen)
        return !frequency_hz || fail_usage(error, "-F is for the samples of -e wall");
    if (!g_strv_contains((const char *const *)chosen, "wall"))
        return fail_usage(error, "-e needs wall among its events, to say where calls spent their time");
    g_autoptr(GStrvBuilder) all = g_strv_builder_new();
    g_strv_builder_addv(all, (const char **)chosen);
    g_strv_builder_add(all, "wakeup");
    if (timing_wants_java(session->timing))
        g_strv_builder_add(all, "pause");
    session->events = g_strv_builder_end(all);
    session->options = (struct capture_options){
        .events = (const char *const *)session->events,
        .frequency_hz = frequency_hz ? (unsigned)frequency_hz : DEFAULT_FREQUENCY_HZ,
    };
    return capture_check_options(&session->options, error) && capture_check_machine(error);
}

static int run(int argc, char **argv, GError **error)
{
    g_auto(GStrv) names = NULL, event_lists = NULL, launch = NULL;
    g_autofree char *duration = NULL;
    int frequency_hz = 0;
    const GOptionEntry entries[] = {
        {"method", 'm', 0, G_OPTION_ARG_FILENAME_ARRAY, &names,
         "Time this FUNCTION, FILE:FUNCTION or package.Class.method; * and ? are wildcards", "NAME"},
        {"duration", 'd', 0, G_OPTION_ARG_FILENAME, &duration, "Stop after this long", "DURATION"},
        {"event", 'e', 0, G_OPTION_ARG_FILENAME_ARRAY, &event_lists,
         "With wall, also record, and say where the slowest calls spent their time", "EVENT,..."},
        {"frequency", 'F', 0, G_OPTION_ARG_INT, &frequency_hz,
         "With -e, samples a second on each CPU (default: 499)", "HZ"},
        G_OPTION_ENTRY_NULL,
    };
    AUTO(target) target = target_create();
    AUTO(output_options) output = output_options_create();
    output_set_default_format(output, "methods");
    g_autoptr(GOptionContext) context = command_options(&time_command, entries);
    g_option_context_add_group(context, target_options(target));
    g_option_context_add_group(context, output_options_group(output));
    g_auto(Session) session = {.target = target, .duration_ns = INT64_MAX};
    if (!command_parse(context, argc, argv, NULL, &launch, error) ||
        !command_parse_duration(duration, &session.duration_ns, error) ||
        !output_check(output, event_lists ? NULL : events, error))
        return 1;

    session.timing = timing_create(names, error);
    g_auto(GStrv) adapted =
        session.timing && launch ? timing_adapt_command(session.timing, launch, error) : NULL;
    if (!session.timing || (launch && !adapted) ||
        !choose_events(&session, event_lists, frequency_hz, error) ||
        !target_resolve(target, adapted, false, error) || !measure(&session, error))
        return 1;
    g_autofree char *subject = launch ? g_strjoinv(" ", launch) : g_strdup(target_description(target));
    write_results(&session, output, subject, error);
    g_clear_pointer(&session.capture, capture_destroy);
    return target_finish(target);
}

const struct command time_command = {
    .name = "time",
    .summary = "Count and time every call of named functions and Java methods",
    .usage = "TARGET -m NAME [-m NAME]... [OPTION]...",
    .examples =
        "The table is followed by each method's five slowest calls, with their threads and starts.\n"
        "This is the one command that loads code into a JVM: an agent instruments the named methods,\n"
        "and restores them at the end, even if hearth is killed. Native functions get uprobes.\n"
        "\n"
        "Examples:\n"
        "  sudo hearth time -p 1234 -d 30s -m com.example.Servlet.service -m 'com.example.Dao.*'\n"
        "  sudo hearth time -p 1234 -d 30s -e wall -m com.example.Servlet.service\n"
        "  hearth time -m 'app.Main.*' -o calls.svg -- java -jar app.jar\n"
        "  sudo hearth time -m 'parse_*' -m libc:fsync --json -- ./server\n",
    .run = run,
};
