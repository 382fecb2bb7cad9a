/* hearth time: exact counts and durations of named functions and methods. */
#include <signal.h>

#include "base/clock.h"
#include "base/notice.h"
#include "cli/command.h"
#include "cli/output/output.h"
#include "cli/target/target.h"
#include "profile/model/calls.h"
#include "timing/timing.h"

#define LOOK_AGAIN_NS (100 * NS_PER_MS)

extern const struct command time_command;
static const char *const events[] = {EVENT_CALLS, NULL};

/* For when only followed children are left, which target_wait does not know of. */
static bool is_interrupted_within(int64_t pause_ns)
{
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    sigdelset(&blocked, SIGCHLD);
    return sigtimedwait(&blocked, NULL, &(struct timespec){.tv_nsec = pause_ns}) > 0;
}

static void wait_for_end(struct timing *timing, struct target *target, int64_t duration_ns)
{
    int64_t deadline_ns = add_saturating(clock_monotonic_ns(), duration_ns);
    while (clock_monotonic_ns() < deadline_ns) {
        int64_t next_look_ns = MIN(deadline_ns, clock_monotonic_ns() + LOOK_AGAIN_NS);
        enum target_state state = target_wait(target, NULL, next_look_ns, -1);
        if (state == TARGET_INTERRUPTED || (state == TARGET_ENDED && !target_follows(target)))
            return;
        if (timing_look_again(timing) == 0 && state == TARGET_ENDED)
            return;
        if (state == TARGET_ENDED && is_interrupted_within(LOOK_AGAIN_NS))
            return;
    }
}

static bool measure(struct timing *timing, struct target *target, int64_t duration_ns, GError **error)
{
    uid_t uid = geteuid();
    gid_t gid = getegid();
    const struct capture_target *chosen = target_for_capture(target);
    if (chosen->scope == CAPTURE_COMMAND)
        target_command_user(target, &uid, &gid);
    if (!target_prepare(target, error) || !timing_start(timing, chosen, uid, gid, error) ||
        !target_release(target, error))
        return false;
    if (chosen->scope != CAPTURE_COMMAND)
        notice("timing %s%s", target_description(target), duration_ns == INT64_MAX ? "; Ctrl-C ends it" : "");
    wait_for_end(timing, target, duration_ns);
    return true;
}

/* What was measured is written even when another name has matched nothing. */
static bool write_results(struct timing *timing, const struct output_options *output, const char *subject,
                          GError **error)
{
    struct profile *profile = timing_finish(timing);
    profile_set_fact(profile, "command", subject);
    profile_set_fact(profile, "host", g_get_host_name());
    profile_set_fact(profile, "version", HEARTH_VERSION);
    g_autoptr(GError) mismatch = NULL;
    size_t samples;
    profile_samples(profile, &samples);
    if (timing_check_names(timing, &mismatch) && samples == 0)
        notice("none of the named functions was called");
    if ((samples > 0 || !mismatch) && !output_write(output, profile, events, error))
        return false;
    return !mismatch || fail(error, "%s", mismatch->message);
}

static int run(int argc, char **argv, GError **error)
{
    g_auto(GStrv) names = NULL;
    g_autofree char *duration = NULL;
    const GOptionEntry entries[] = {
        {"method", 'm', 0, G_OPTION_ARG_FILENAME_ARRAY, &names,
         "Time this FUNCTION, FILE:FUNCTION or package.Class.method; * and ? are wildcards", "NAME"},
        {"duration", 'd', 0, G_OPTION_ARG_FILENAME, &duration, "Stop after this long", "DURATION"},
        G_OPTION_ENTRY_NULL,
    };
    AUTO(target) target = target_create();
    AUTO(output_options) output = output_options_create();
    output_set_default_format(output, "methods");
    g_autoptr(GOptionContext) context = command_options(&time_command, entries);
    g_option_context_add_group(context, target_options(target));
    g_option_context_add_group(context, output_options_group(output));
    g_auto(GStrv) launch = NULL;
    int64_t duration_ns = INT64_MAX;
    if (!command_parse(context, argc, argv, NULL, &launch, error) ||
        !command_parse_duration(duration, &duration_ns, error) || !output_check(output, events, error))
        return 1;

    AUTO(timing) timing = timing_create(names, error);
    g_auto(GStrv) adapted = timing && launch ? timing_adapt_command(timing, launch, error) : NULL;
    if (!timing || (launch && !adapted) || !target_resolve(target, adapted, false, error) ||
        !measure(timing, target, duration_ns, error))
        return 1;
    g_autofree char *subject = launch ? g_strjoinv(" ", launch) : g_strdup(target_description(target));
    write_results(timing, output, subject, error);
    return target_finish(target);
}

const struct command time_command = {
    .name = "time",
    .summary = "Count and time every call of named functions and Java methods",
    .usage = "TARGET -m NAME [-m NAME]... [OPTION]...",
    .examples =
        "This is the one command that loads code into a JVM: an agent instruments the named methods,\n"
        "and restores them at the end, even if hearth is killed. Native functions get uprobes.\n"
        "\n"
        "Examples:\n"
        "  sudo hearth time -p 1234 -d 30s -m com.example.Servlet.service -m 'com.example.Dao.*'\n"
        "  hearth time -m 'app.Main.*' -o calls.svg -- java -jar app.jar\n"
        "  sudo hearth time -m 'parse_*' -m libc:fsync --json -- ./server\n",
    .run = run,
};
