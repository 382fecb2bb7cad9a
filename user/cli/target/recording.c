#include "cli/target/recording.h"

#include <stdio.h>
#include <sys/utsname.h>

#include "base/clock.h"
#include "base/notice.h"
#include "base/units.h"
#include "cli/target/surroundings.h"

/* How long a command that hearth has had to end may take to write its perf map. */
#define EXIT_PATIENCE_NS (10 * NS_PER_S)

/* Fine while a program starts, and coarser as the recording grows, so that its size does not follow its
 * length. */
int64_t recording_window_end_ns(int64_t elapsed_ns)
{
    int64_t length_ns = elapsed_ns < 5 * NS_PER_S      ? NS_PER_S / 4
                        : elapsed_ns < 300 * NS_PER_S  ? NS_PER_S
                        : elapsed_ns < 3600 * NS_PER_S ? 10 * NS_PER_S
                                                       : 60 * NS_PER_S;
    return (elapsed_ns / length_ns + 1) * length_ns;
}

static void announce(const struct target *target, const struct capture *capture, int64_t duration_ns)
{
    g_autofree char *events = g_strjoinv(", ", (char **)capture_events(capture));
    g_autofree char *duration = format_duration(duration_ns);
    notice("Recording %s of %s%s%s; Ctrl-C ends it", events, target_description(target),
           duration_ns ? " for " : "", duration_ns ? duration : "");
}

static void show_progress(struct capture *capture, int64_t elapsed_ns)
{
    if (!isatty(STDERR_FILENO))
        return;
    g_autofree char *count = format_count(capture_occurrences(capture));
    /* The cursor goes back, so that a launched command's output writes over the line rather than after it. */
    fprintf(stderr, "\033[K%d s, %s counted\r", (int)(elapsed_ns / NS_PER_S), count);
}

static bool record_until_end(struct target *target, struct capture *capture, int64_t duration_ns,
                             const struct recording_observer *observer, GError **error)
{
    int64_t start_ns = capture_started_ns(capture), limit_ns = duration_ns ? duration_ns : INT64_MAX;
    for (;;) {
        int64_t end_ns = MIN(recording_window_end_ns(clock_monotonic_ns() - start_ns), limit_ns);
        enum target_state state = target_wait(target, capture, start_ns + end_ns, -1);
        if (state == TARGET_ENDED && capture_live_processes(capture) > 0 && !target_follows(target))
            notice(
                "the target has exited, but %d of its children live on; --follow records them to their end",
                (int)capture_live_processes(capture));
        if (state != TARGET_RUNNING || end_ns == limit_ns)
            break;
        if (!capture_end_window(capture, error))
            return false;
        show_progress(capture, end_ns);
        if (observer)
            observer->tick(observer->data);
    }
    if (isatty(STDERR_FILENO))
        fputs("\r\033[K", stderr);
    return capture_stop(capture, error);
}

static void add_facts(struct profile *profile, const struct target *target)
{
    struct utsname system;
    uname(&system);
    profile_set_fact(profile, "command", target_description(target));
    profile_set_fact(profile, FACT_LEFT_OUT, target_left_out(target));
    profile_set_fact(profile, "host", system.nodename);
    profile_set_fact(profile, "kernel", system.release);
    profile_set_fact(profile, "version", HEARTH_VERSION);
}

bool recording_start(struct target *target, struct capture_options options, struct capture **capture,
                     GError **error)
{
    options.target = *target_for_capture(target);
    options.keeps_timeline = true;
    *capture = capture_create(&options, error);
    return *capture && capture_start(*capture, error);
}

struct profile *recording_take(struct target *target, struct capture *capture, GError **error)
{
    if (capture_needs_perf_maps(capture))
        target_end_command(target, EXIT_PATIENCE_NS);
    struct profile *profile = capture_take(capture, error);
    if (profile)
        add_facts(profile, target);
    return profile;
}

struct profile *recording_run(struct target *target, struct capture_options options, int64_t duration_ns,
                              const struct recording_observer *observer, struct capture **capture,
                              GError **error)
{
    if (!target_prepare(target, error) || !recording_start(target, options, capture, error))
        return NULL;
    AUTO(surroundings)
    surroundings = surroundings_start(target_for_capture(target), capture_events(*capture));
    announce(target, *capture, duration_ns);
    if (observer)
        observer->tick(observer->data);
    if (!target_release(target, error) || !record_until_end(target, *capture, duration_ns, observer, error))
        return NULL;
    surroundings_stop(surroundings);
    if (observer)
        observer->stopped(observer->data);
    struct profile *profile = recording_take(target, *capture, error);
    if (profile)
        surroundings_add_facts(surroundings, profile);
    return profile;
}
