#include "agent/cpu_limit.h"

#include <unistd.h>

#include "agent/recording_clock.h"
#include "agent/thinning_policy.h"
#include "base/clock.h"
#include "base/notice.h"

/* Timing BPF programs slows all of the machine's, so it is on for one stretch of each review period, placed
 * at random so as not to fall in step with the load. */
#define TIMED_PARTS 8
#define SHORTEST_REVIEW_NS NS_PER_S
#define LONGEST_REVIEW_NS (10 * NS_PER_S)
/* A shorter glimpse of a slice says too little. */
#define SHORTEST_TIMED_NS NS_PER_MS
/* Naming a new Java stack and storing it takes about this long. */
#define MOST_PER_SAMPLE_NS (200 * NS_PER_US)

/* A dear circuit is on for one part of the time in this many, even under the ceiling. */
#define DEAR_PARTS 16U

enum phase {
    BEFORE_TIMING,
    TIMING,
    AFTER_TIMING,
};

struct circuit_cost {
    unsigned applied_level;
    int64_t run_at_start_ns, on_at_start_ns; /* of the timed stretch */
    double bpf_cpus; /* how many CPUs' worth its programs took when they were last timed while on */
    size_t samples;  /* in the last window */
};

struct cpu_limit {
    struct switchboard *switchboard;
    struct time_slices *slices;
    struct metrics *metrics;
    struct recording_clock *clock;
    struct thinning_policy policy;
    struct circuit_cost circuits[MAX_CIRCUITS];

    int64_t period_ns;
    enum phase phase;
    int64_t deadline_ns;
    int64_t period_start_ns, timing_start_ns, common_run_at_start_ns;
    double common_bpf_cpus;
    bool warned_of_timing;
};

static void begin_period(struct cpu_limit *cpu_limit, int64_t now_ns)
{
    cpu_limit->phase = BEFORE_TIMING;
    cpu_limit->period_start_ns = now_ns;
    cpu_limit->deadline_ns = now_ns + cpu_limit->period_ns / TIMED_PARTS * g_random_int_range(0, TIMED_PARTS);
}

static void announce(const struct circuit *circuit, unsigned level, bool is_tighter, unsigned parts)
{
    g_autofree char *events = g_strjoinv(", ", (char **)circuit->events);
    g_autofree char *sliced = parts > 1 ? g_strdup_printf(", for 1/%u of the time", parts) : g_strdup("");
    if (level == 0 && parts == 1)
        notice("back under --max-cpu: %s: recording in full", events);
    else
        notice("%s --max-cpu: %s: taking one stack in %u%s", is_tighter ? "over" : "back under", events,
               restraint_thinning(level), sliced);
}

static void restrain(struct cpu_limit *cpu_limit, size_t index, unsigned level)
{
    const struct circuit *circuit = switchboard_circuit(cpu_limit->switchboard, index);
    unsigned thinning = restraint_thinning(level),
             parts = MAX(restraint_parts(level), circuit->is_dear ? DEAR_PARTS : 1);
    g_autoptr(GError) error = NULL;
    if (!switchboard_set_thinning(cpu_limit->switchboard, index, thinning, &error))
        notice("%s", error->message);
    time_slices_set_parts(cpu_limit->slices, index, parts);
    metrics_note_restraint(cpu_limit->metrics, circuit->events, thinning, parts);
    if (level != cpu_limit->circuits[index].applied_level)
        announce(circuit, level, level > cpu_limit->circuits[index].applied_level, parts);
    cpu_limit->circuits[index].applied_level = level;
}

struct cpu_limit *cpu_limit_create(const struct agent_settings *settings, struct switchboard *switchboard,
                                   struct time_slices *slices, struct metrics *metrics)
{
    struct cpu_limit *cpu_limit = g_new(struct cpu_limit, 1);
    *cpu_limit = (struct cpu_limit){
        .switchboard = switchboard,
        .slices = slices,
        .metrics = metrics,
        .clock = recording_clock_create(),
        .policy = {.cpu_limit = settings->max_cpu_share, .count = switchboard_circuit_count(switchboard)},
        .period_ns = CLAMP(settings->interval_ns, SHORTEST_REVIEW_NS, LONGEST_REVIEW_NS),
    };
    for (size_t i = 0; i < cpu_limit->policy.count; i++)
        cpu_limit->policy.restraints[i].highest_level =
            POLICY_THINNING_LEVELS +
            (switchboard_circuit(switchboard, i)->is_periodic ? 0 : POLICY_SLICING_LEVELS);
    for (size_t i = 0; i < cpu_limit->policy.count; i++)
        restrain(cpu_limit, i, 0);
    begin_period(cpu_limit, clock_monotonic_ns());
    return cpu_limit;
}

void cpu_limit_destroy(struct cpu_limit *cpu_limit)
{
    if (!cpu_limit)
        return;
    recording_clock_destroy(cpu_limit->clock);
    g_free(cpu_limit);
}

int64_t cpu_limit_deadline_ns(const struct cpu_limit *cpu_limit)
{
    return cpu_limit->deadline_ns;
}

static void start_timing(struct cpu_limit *cpu_limit)
{
    struct switchboard *switchboard = cpu_limit->switchboard;
    g_autoptr(GError) error = NULL;
    if (!switchboard_set_timing(switchboard, true, &error) && !cpu_limit->warned_of_timing) {
        notice("--max-cpu leaves out the BPF programs: %s", error->message);
        cpu_limit->warned_of_timing = true;
    }
    for (size_t i = 0; i < cpu_limit->policy.count; i++) {
        cpu_limit->circuits[i].run_at_start_ns = switchboard_run_ns(switchboard, i);
        cpu_limit->circuits[i].on_at_start_ns = switchboard_on_ns(switchboard, i);
    }
    cpu_limit->common_run_at_start_ns = switchboard_common_run_ns(switchboard);
    cpu_limit->timing_start_ns = clock_monotonic_ns();
    cpu_limit->phase = TIMING;
    cpu_limit->deadline_ns = cpu_limit->timing_start_ns + cpu_limit->period_ns / TIMED_PARTS;
}

static void stop_timing(struct cpu_limit *cpu_limit)
{
    struct switchboard *switchboard = cpu_limit->switchboard;
    for (size_t i = 0; i < cpu_limit->policy.count; i++) {
        struct circuit_cost *cost = &cpu_limit->circuits[i];
        int64_t run_ns = switchboard_run_ns(switchboard, i) - cost->run_at_start_ns;
        int64_t on_ns = switchboard_on_ns(switchboard, i) - cost->on_at_start_ns;
        if (on_ns >= SHORTEST_TIMED_NS)
            cost->bpf_cpus = (double)MAX(run_ns, 0) / (double)on_ns;
    }
    int64_t common_ns = switchboard_common_run_ns(switchboard) - cpu_limit->common_run_at_start_ns;
    cpu_limit->common_bpf_cpus =
        (double)MAX(common_ns, 0) / (double)(clock_monotonic_ns() - cpu_limit->timing_start_ns);
    switchboard_set_timing(switchboard, false, NULL);
    cpu_limit->phase = AFTER_TIMING;
    cpu_limit->deadline_ns = cpu_limit->period_start_ns + cpu_limit->period_ns;
}

static bool change_waits(const struct cpu_limit *cpu_limit)
{
    for (size_t i = 0; i < cpu_limit->policy.count; i++) {
        if (cpu_limit->policy.restraints[i].level != cpu_limit->circuits[i].applied_level)
            return true;
    }
    return false;
}

/* A circuit costs its programs' time, and a part of the rest by its samples, for naming and storing them.
 * What is left, such as following forks or building tables, no restraint would make less. */
static void review(struct cpu_limit *cpu_limit, int64_t now_ns)
{
    size_t count = cpu_limit->policy.count, samples = count;
    for (size_t i = 0; i < count; i++)
        samples += cpu_limit->circuits[i].samples;
    double elapsed_ns = (double)(now_ns - cpu_limit->period_start_ns);
    double machine_cpus = (double)MAX(sysconf(_SC_NPROCESSORS_ONLN), 1),
           bpf_cpus = cpu_limit->common_bpf_cpus;
    double shared_cpus = (double)recording_clock_take_ns(cpu_limit->clock) / elapsed_ns + bpf_cpus;
    double sample_cpus = MIN(shared_cpus / (double)samples, (double)MOST_PER_SAMPLE_NS / elapsed_ns);
    double costs[MAX_CIRCUITS] = {0}, total = shared_cpus / machine_cpus;
    for (size_t i = 0; i < count; i++) {
        const struct circuit_cost *cost = &cpu_limit->circuits[i];
        double own_cpus = cost->bpf_cpus / time_slices_parts(cpu_limit->slices, i);
        costs[i] = (own_cpus + sample_cpus * (double)(cost->samples + 1)) / machine_cpus;
        bpf_cpus += own_cpus;
        total += own_cpus / machine_cpus;
    }
    if (!change_waits(cpu_limit))
        thinning_policy_review(&cpu_limit->policy, costs, total);
    metrics_note_cost(cpu_limit->metrics, total, (int64_t)(bpf_cpus * elapsed_ns));
    begin_period(cpu_limit, now_ns);
}

bool cpu_limit_tick(struct cpu_limit *cpu_limit, int64_t now_ns, int64_t window_end_ns)
{
    if (now_ns >= cpu_limit->deadline_ns) {
        if (cpu_limit->phase == BEFORE_TIMING)
            start_timing(cpu_limit);
        else if (cpu_limit->phase == TIMING)
            stop_timing(cpu_limit);
        else
            review(cpu_limit, now_ns);
    }
    return change_waits(cpu_limit) && window_end_ns - now_ns > cpu_limit->period_ns / 2;
}

static size_t count_samples(const struct profile *window, const struct circuit *circuit)
{
    size_t count, found = 0;
    const struct sample *samples = profile_samples(window, &count);
    for (const char *const *name = circuit->events; *name; name++) {
        event_id id;
        if (!profile_find_event(window, *name, &id))
            continue;
        for (size_t i = 0; i < count; i++)
            found += samples[i].event == id;
    }
    return found;
}

void cpu_limit_apply(struct cpu_limit *cpu_limit, const struct profile *ended_window)
{
    for (size_t i = 0; i < cpu_limit->policy.count; i++) {
        cpu_limit->circuits[i].samples =
            count_samples(ended_window, switchboard_circuit(cpu_limit->switchboard, i));
        if (cpu_limit->policy.restraints[i].level != cpu_limit->circuits[i].applied_level)
            restrain(cpu_limit, i, cpu_limit->policy.restraints[i].level);
    }
}
