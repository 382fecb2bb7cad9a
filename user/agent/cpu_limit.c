#include "agent/cpu_limit.h"

#include <string.h>

#include "agent/thinning_policy.h"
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

struct cpu_limit {
    struct capture *capture;

    struct metrics *metrics;
    struct thinning_policy thinning_policy;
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

static void begin_period(struct cpu_limit *cpu_limit, int64_t now_ns)
{
    cpu_limit->phase = BEFORE_TIMING;
    cpu_limit->period_start_ns = now_ns;
    cpu_limit->cpu_at_start_ns = recording_cpu_ns();
    cpu_limit->deadline_ns = now_ns + cpu_limit->period_ns / TIMED_PARTS * g_random_int_range(0, TIMED_PARTS);
}

struct cpu_limit *cpu_limit_create(const struct agent_settings *settings, struct capture *capture,
                                   struct metrics *metrics)
{
    struct cpu_limit *cpu_limit = g_new(struct cpu_limit, 1);
    unsigned events = g_strv_length((char **)capture_events(capture));
    *cpu_limit = (struct cpu_limit){
        .capture = capture,

        .metrics = metrics,
        .thinning_policy = {.cpu_limit = settings->max_cpu_share, .sheddable_events = events - 1},
        .shed = g_ptr_array_new_null_terminated(events, NULL, TRUE),
        .period_ns = CLAMP(settings->interval_ns, SHORTEST_REVIEW_NS, LONGEST_REVIEW_NS),
    };
    begin_period(cpu_limit, clock_monotonic_ns());
    return cpu_limit;
}

void cpu_limit_destroy(struct cpu_limit *cpu_limit)
{
    if (!cpu_limit)
        return;
    g_ptr_array_unref(cpu_limit->shed);
    g_free(cpu_limit);
}

int64_t cpu_limit_deadline_ns(const struct cpu_limit *cpu_limit)
{
    return cpu_limit->deadline_ns;
}

const char *const *cpu_limit_shed_events(const struct cpu_limit *cpu_limit)
{
    return (const char *const *)cpu_limit->shed->pdata;
}

static void start_timing(struct cpu_limit *cpu_limit)
{
    g_autoptr(GError) error = NULL;
    if (!capture_set_timing(cpu_limit->capture, true, &error) && !cpu_limit->warned_of_timing) {
        notice("--max-cpu leaves out the BPF programs: %s", error->message);
        cpu_limit->warned_of_timing = true;
    }
    cpu_limit->bpf_at_start_ns = capture_status(cpu_limit->capture).bpf_run_ns;
    cpu_limit->timing_start_ns = clock_monotonic_ns();
    cpu_limit->phase = TIMING;
    cpu_limit->deadline_ns = cpu_limit->timing_start_ns + cpu_limit->period_ns / TIMED_PARTS;
}

static void stop_timing(struct cpu_limit *cpu_limit)
{
    int64_t bpf_ns = capture_status(cpu_limit->capture).bpf_run_ns - cpu_limit->bpf_at_start_ns;
    cpu_limit->bpf_cpus =
        (double)MAX(bpf_ns, 0) / (double)(clock_monotonic_ns() - cpu_limit->timing_start_ns);
    capture_set_timing(cpu_limit->capture, false, NULL);
    cpu_limit->phase = AFTER_TIMING;
    cpu_limit->deadline_ns = cpu_limit->period_start_ns + cpu_limit->period_ns;
}

static void review(struct cpu_limit *cpu_limit, int64_t now_ns)
{
    double elapsed_ns = (double)(now_ns - cpu_limit->period_start_ns);
    double cpus =
        (double)MAX(recording_cpu_ns() - cpu_limit->cpu_at_start_ns, 0) / elapsed_ns + cpu_limit->bpf_cpus;
    double share = cpus / (double)MAX(sysconf(_SC_NPROCESSORS_ONLN), 1);
    thinning_policy_review(&cpu_limit->thinning_policy, share);
    metrics_note_cost(cpu_limit->metrics, share, (int64_t)(cpu_limit->bpf_cpus * elapsed_ns));
    begin_period(cpu_limit, now_ns);
}

bool cpu_limit_tick(struct cpu_limit *cpu_limit, int64_t now_ns)
{
    if (now_ns < cpu_limit->deadline_ns)
        return false;
    if (cpu_limit->phase == BEFORE_TIMING)
        start_timing(cpu_limit);
    else if (cpu_limit->phase == TIMING)
        stop_timing(cpu_limit);
    else
        review(cpu_limit, now_ns);
    return cpu_limit->thinning_policy.level != cpu_limit->applied_level;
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
static const char *most_frequent_event(const struct cpu_limit *cpu_limit, const struct profile *window)
{
    const char *const *events = capture_events(cpu_limit->capture);
    const char *kept = g_strv_contains(events, "cpu") ? "cpu" : events[0], *chosen = NULL;
    for (; *events; events++) {
        if (strcmp(*events, kept) != 0 && !g_strv_contains(cpu_limit_shed_events(cpu_limit), *events) &&
            (!chosen || occurrences(window, *events) > occurrences(window, chosen)))
            chosen = *events;
    }
    return chosen;
}

static bool restrain(struct cpu_limit *cpu_limit, const struct profile *window, GError **error)
{
    GPtrArray *shed = cpu_limit->shed;
    while (shed->len > thinning_policy_shed_events(&cpu_limit->thinning_policy)) {
        if (!capture_set_enabled(cpu_limit->capture, shed->pdata[shed->len - 1], true, error))
            return false;
        g_ptr_array_remove_index(shed, shed->len - 1);
    }
    while (shed->len < thinning_policy_shed_events(&cpu_limit->thinning_policy)) {
        const char *event = most_frequent_event(cpu_limit, window);
        if (!capture_set_enabled(cpu_limit->capture, event, false, error))
            return false;
        g_ptr_array_add(shed, (char *)event);
    }
    return capture_set_thinning(cpu_limit->capture, thinning_policy_thinning(&cpu_limit->thinning_policy),
                                error);
}

void cpu_limit_apply(struct cpu_limit *cpu_limit, const struct profile *ended_window)
{
    unsigned level = cpu_limit->thinning_policy.level,
             thinning = thinning_policy_thinning(&cpu_limit->thinning_policy);
    if (level == cpu_limit->applied_level)
        return;
    g_autoptr(GError) error = NULL;
    if (!restrain(cpu_limit, ended_window, &error))
        notice("%s", error->message);
    g_autofree char *shed = g_strjoinv(", ", (char **)cpu_limit_shed_events(cpu_limit));
    if (level == 0)
        notice("back under --max-cpu: recording in full");
    else
        notice("%s --max-cpu: taking one stack in %u%s%s",
               level > cpu_limit->applied_level ? "over" : "back under", thinning,
               *shed ? ", and not recording " : "", shed);
    metrics_note_restraint(cpu_limit->metrics, thinning, cpu_limit_shed_events(cpu_limit));
    cpu_limit->applied_level = level;
}
