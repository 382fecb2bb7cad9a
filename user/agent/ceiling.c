#include "agent/ceiling.h"

#include <string.h>

#include "agent/governor.h"
#include "base/clock.h"
#include "base/notice.h"
#include "process/procfs.h"

/* Timing BPF programs slows all of the machine's, so it is on for one stretch of each review period, placed
 * at random so as not to fall in step with the load. */
#define TIMED_PARTS 8
#define SHORTEST_REVIEW_NS NS_PER_S
#define LONGEST_REVIEW_NS (10 * NS_PER_S)

enum phase {
    BEFORE_TIMING,
    TIMING,
    AFTER_TIMING,
};

struct ceiling {
    struct capture *capture;

    struct metrics *metrics;
    struct governor governor;
    unsigned applied_level;
    GPtrArray *shed; /* in the order of shedding */

    int64_t period_ns;
    enum phase phase;
    int64_t deadline_ns;
    int64_t period_start_ns, cpu_at_start_ns;
    int64_t timing_start_ns, bpf_at_start_ns;
    double bpf_cpus; /* how many CPUs' worth the programs took while timed */
    bool warned_of_timing;
};

static bool thread_records(pid_t tid)
{
    static const char *const names[] = {"hearth-reader\n", "hearth-worker\n", "hearth-store\n", NULL};
    g_autofree char *name = procfs_read(tid, "comm", 32, NULL, NULL);
    return tid == getpid() || (name && g_strv_contains(names, name));
}

/* Of the threads that record and store. Sampling less would not make a request or a backlog of pushes any
 * cheaper, and whoever can send requests must not be able to thin the recording. */
static int64_t recording_cpu_ns(void)
{
    int64_t cpu_ns = 0;
    g_autoptr(GDir) threads = g_dir_open("/proc/self/task", 0, NULL);
    for (const char *entry; threads && (entry = g_dir_read_name(threads));) {
        pid_t tid = (pid_t)g_ascii_strtoll(entry, NULL, 10);
        struct timespec spent;
        /* The kernel's number for a thread's CPU clock. */
        if (thread_records(tid) && clock_gettime((clockid_t)(~(unsigned)tid << 3 | 6), &spent) == 0)
            cpu_ns += spent.tv_sec * NS_PER_S + spent.tv_nsec;
    }
    return cpu_ns;
}

static void begin_period(struct ceiling *ceiling, int64_t now_ns)
{
    ceiling->phase = BEFORE_TIMING;
    ceiling->period_start_ns = now_ns;
    ceiling->cpu_at_start_ns = recording_cpu_ns();
    ceiling->deadline_ns = now_ns + ceiling->period_ns / TIMED_PARTS * g_random_int_range(0, TIMED_PARTS);
}

struct ceiling *ceiling_create(const struct agent_settings *settings, struct capture *capture,
                               struct metrics *metrics)
{
    struct ceiling *ceiling = g_new(struct ceiling, 1);
    unsigned events = g_strv_length((char **)capture_events(capture));
    *ceiling = (struct ceiling){
        .capture = capture,

        .metrics = metrics,
        .governor = {.ceiling = settings->max_cpu_share, .sheddable_events = events - 1},
        .shed = g_ptr_array_new_null_terminated(events, NULL, TRUE),
        .period_ns = CLAMP(settings->interval_ns, SHORTEST_REVIEW_NS, LONGEST_REVIEW_NS),
    };
    begin_period(ceiling, clock_monotonic_ns());
    return ceiling;
}

void ceiling_destroy(struct ceiling *ceiling)
{
    if (!ceiling)
        return;
    g_ptr_array_unref(ceiling->shed);
    g_free(ceiling);
}

int64_t ceiling_deadline_ns(const struct ceiling *ceiling)
{
    return ceiling->deadline_ns;
}

const char *const *ceiling_shed_events(const struct ceiling *ceiling)
{
    return (const char *const *)ceiling->shed->pdata;
}

static void start_timing(struct ceiling *ceiling)
{
    g_autoptr(GError) error = NULL;
    if (!capture_set_timing(ceiling->capture, true, &error) && !ceiling->warned_of_timing) {
        notice("--max-cpu leaves out the BPF programs: %s", error->message);
        ceiling->warned_of_timing = true;
    }
    ceiling->bpf_at_start_ns = capture_status(ceiling->capture).bpf_run_ns;
    ceiling->timing_start_ns = clock_monotonic_ns();
    ceiling->phase = TIMING;
    ceiling->deadline_ns = ceiling->timing_start_ns + ceiling->period_ns / TIMED_PARTS;
}

static void stop_timing(struct ceiling *ceiling)
{
    int64_t bpf_ns = capture_status(ceiling->capture).bpf_run_ns - ceiling->bpf_at_start_ns;
    ceiling->bpf_cpus = (double)MAX(bpf_ns, 0) / (double)(clock_monotonic_ns() - ceiling->timing_start_ns);
    capture_set_timing(ceiling->capture, false, NULL);
    ceiling->phase = AFTER_TIMING;
    ceiling->deadline_ns = ceiling->period_start_ns + ceiling->period_ns;
}

static void review(struct ceiling *ceiling, int64_t now_ns)
{
    double elapsed_ns = (double)(now_ns - ceiling->period_start_ns);
    double cpus =
        (double)MAX(recording_cpu_ns() - ceiling->cpu_at_start_ns, 0) / elapsed_ns + ceiling->bpf_cpus;
    double share = cpus / (double)MAX(sysconf(_SC_NPROCESSORS_ONLN), 1);
    governor_review(&ceiling->governor, share);
    metrics_note_cost(ceiling->metrics, share, (int64_t)(ceiling->bpf_cpus * elapsed_ns));
    begin_period(ceiling, now_ns);
}

bool ceiling_tick(struct ceiling *ceiling, int64_t now_ns)
{
    if (now_ns < ceiling->deadline_ns)
        return false;
    if (ceiling->phase == BEFORE_TIMING)
        start_timing(ceiling);
    else if (ceiling->phase == TIMING)
        stop_timing(ceiling);
    else
        review(ceiling, now_ns);
    return ceiling->governor.level != ceiling->applied_level;
}

/* The kernel times programs, not events, so an event's cost is judged by how often it occurs. A counter's
 * count is of the hardware's events. Its samples are few, so its distinct stacks stand for them. */
static int64_t occurrences(const struct profile *window, const char *name)
{
    event_id id;
    if (!profile_find_event(window, name, &id))
        return 0;
    if (!event_has_trait(name, EVENT_IS_COUNTER))
        return profile_total(window, id, MEASURE_COUNT);
    size_t count;
    const struct sample *samples = profile_samples(window, &count);
    int64_t stacks = 0;
    for (size_t i = 0; i < count; i++)
        stacks += samples[i].event == id;
    return stacks;
}

/* `cpu` is never shed; without it, the first event is not. */
static const char *most_frequent_event(const struct ceiling *ceiling, const struct profile *window)
{
    const char *const *events = capture_events(ceiling->capture);
    const char *kept = g_strv_contains(events, "cpu") ? "cpu" : events[0], *chosen = NULL;
    for (; *events; events++) {
        if (strcmp(*events, kept) != 0 && !g_strv_contains(ceiling_shed_events(ceiling), *events) &&
            (!chosen || occurrences(window, *events) > occurrences(window, chosen)))
            chosen = *events;
    }
    return chosen;
}

static bool restrain(struct ceiling *ceiling, const struct profile *window, GError **error)
{
    GPtrArray *shed = ceiling->shed;
    while (shed->len > governor_shed_events(&ceiling->governor)) {
        if (!capture_set_enabled(ceiling->capture, shed->pdata[shed->len - 1], true, error))
            return false;
        g_ptr_array_remove_index(shed, shed->len - 1);
    }
    while (shed->len < governor_shed_events(&ceiling->governor)) {
        const char *event = most_frequent_event(ceiling, window);
        if (!capture_set_enabled(ceiling->capture, event, false, error))
            return false;
        g_ptr_array_add(shed, (char *)event);
    }
    return capture_set_thinning(ceiling->capture, governor_thinning(&ceiling->governor), error);
}

void ceiling_apply(struct ceiling *ceiling, const struct profile *ended_window)
{
    unsigned level = ceiling->governor.level, thinning = governor_thinning(&ceiling->governor);
    if (level == ceiling->applied_level)
        return;
    g_autoptr(GError) error = NULL;
    if (!restrain(ceiling, ended_window, &error))
        notice("%s", error->message);
    g_autofree char *shed = g_strjoinv(", ", (char **)ceiling_shed_events(ceiling));
    if (level == 0)
        notice("back under --max-cpu: recording in full");
    else
        notice("%s --max-cpu: taking one stack in %u%s%s",
               level > ceiling->applied_level ? "over" : "back under", thinning,
               *shed ? ", and not recording " : "", shed);
    metrics_note_restraint(ceiling->metrics, thinning, ceiling_shed_events(ceiling));
    ceiling->applied_level = level;
}
