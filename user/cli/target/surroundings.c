#include "cli/target/surroundings.h"

#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "base/clock.h"
#include "process/members.h"
#include "process/procfs.h"

#define CGROUP_MOUNT "/sys/fs/cgroup"
#define CGROUP_FILE_BYTES 8192
/* A thread's CPUs count if it has this much of the longest wait for one. */
#define LEAST_PART_OF_WAIT 0.25

struct readings {
    int64_t time_ns, own_cpu_ns, throttled_ns, resident_bytes;
    int64_t busy_ticks[CPU_SETSIZE];
};

struct surroundings {
    const struct capture_target *target;
    bool has_runq, has_faults;
    GPtrArray *cpu_stats; /* the paths of that file in the target's cgroup and those above it */
    struct readings start, end;
};

static void add_cgroup(GPtrArray *cpu_stats, const char *directory)
{
    g_autofree char *path = g_canonicalize_filename(directory, NULL);
    for (char *slash; g_str_has_prefix(path, CGROUP_MOUNT) && (slash = strrchr(path, '/')); *slash = '\0')
        g_ptr_array_add(cpu_stats, g_build_filename(path, "cpu.stat", NULL));
}

/* Its lines are "0::PATH" for version 2, and "N:cpu,cpuacct:PATH" for version 1. */
static void add_cgroups_of(GPtrArray *cpu_stats, pid_t pid)
{
    g_autofree char *text = procfs_read(pid, "cgroup", CGROUP_FILE_BYTES, NULL, NULL);
    g_auto(GStrv) lines = g_strsplit(text ? text : "", "\n", -1);
    for (char **line = lines; *line; line++) {
        g_auto(GStrv) fields = g_strsplit(*line, ":", 3);
        g_auto(GStrv) controllers = g_strv_length(fields) == 3 ? g_strsplit(fields[1], ",", -1) : NULL;
        if (!controllers || (*controllers && !g_strv_contains((const char *const *)controllers, "cpu")))
            continue;
        g_autofree char *directory = g_build_filename(CGROUP_MOUNT, fields[1], fields[2], NULL);
        add_cgroup(cpu_stats, directory);
    }
}

static int64_t read_throttled_ns(const char *cpu_stat)
{
    g_autofree char *text = NULL;
    if (!g_file_get_contents(cpu_stat, &text, NULL, NULL))
        return 0;
    const char *in_us = strstr(text, "\nthrottled_usec "), *in_ns = strstr(text, "\nthrottled_time ");
    if (!in_us && !in_ns)
        return 0;
    return multiply_saturating(g_ascii_strtoll(strchr(in_us ? in_us : in_ns, ' '), NULL, 10),
                               in_us ? 1000 : 1);
}

static void read_busy_ticks(int64_t busy_ticks[CPU_SETSIZE])
{
    g_autofree char *text = NULL;
    if (!g_file_get_contents("/proc/stat", &text, NULL, NULL))
        return;
    for (char *at = text; (at = strstr(at, "\ncpu"));) {
        guint64 cpu = g_ascii_strtoull(at + strlen("\ncpu"), &at, 10);
        /* User, nice, system, idle, waiting for I/O, and two kinds of interrupt. */
        static const bool is_busy[] = {true, true, true, false, false, true, true};
        for (size_t i = 0; cpu < CPU_SETSIZE && i < G_N_ELEMENTS(is_busy); i++)
            busy_ticks[cpu] += g_ascii_strtoll(at, &at, 10) * is_busy[i];
    }
}

static int64_t read_anonymous_bytes(pid_t pid)
{
    g_autofree char *text = procfs_read(pid, "statm", 256, NULL, NULL);
    g_auto(GStrv) pages = g_strsplit(text ? text : "", " ", -1);
    if (g_strv_length(pages) < 3)
        return 0;
    return (g_ascii_strtoll(pages[1], NULL, 10) - g_ascii_strtoll(pages[2], NULL, 10)) *
           sysconf(_SC_PAGESIZE);
}

static int64_t read_resident_bytes(const struct capture_target *target)
{
    g_autoptr(GArray) pids = target->pid_count ? members_descendants(target->pids, target->pid_count)
                                               : members_list_all(target->cgroup_path);
    g_array_append_vals(pids, target->pids, (guint)target->pid_count);
    int64_t bytes = 0;
    for (guint i = 0; i < pids->len; i++)
        bytes += g_array_index(pids, pid_t, i) == getpid()
                     ? 0
                     : read_anonymous_bytes(g_array_index(pids, pid_t, i));
    return bytes;
}

static void take_readings(const struct surroundings *surroundings, struct readings *readings)
{
    struct timespec own;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &own);
    readings->own_cpu_ns = own.tv_sec * NS_PER_S + own.tv_nsec;
    readings->time_ns = clock_monotonic_ns();
    for (guint i = 0; i < surroundings->cpu_stats->len; i++)
        readings->throttled_ns =
            add_saturating(readings->throttled_ns, read_throttled_ns(surroundings->cpu_stats->pdata[i]));
    if (surroundings->has_runq)
        read_busy_ticks(readings->busy_ticks);
    if (surroundings->has_faults)
        readings->resident_bytes = read_resident_bytes(surroundings->target);
}

struct surroundings *surroundings_start(const struct capture_target *target, const char *const *events)
{
    struct surroundings *surroundings = g_new0(struct surroundings, 1);
    surroundings->target = target;
    surroundings->has_runq = g_strv_contains(events, "runq");
    surroundings->has_faults = g_strv_contains(events, "faults");
    surroundings->cpu_stats = g_ptr_array_new_with_free_func(g_free);
    /* runq has each thread's own time under a limit. */
    if (!surroundings->has_runq && target->cgroup_path)
        add_cgroup(surroundings->cpu_stats, target->cgroup_path);
    else if (!surroundings->has_runq && target->pid_count)
        add_cgroups_of(surroundings->cpu_stats, target->pids[0]);
    take_readings(surroundings, &surroundings->start);
    return surroundings;
}

void surroundings_destroy(struct surroundings *surroundings)
{
    g_ptr_array_unref(surroundings->cpu_stats);
    g_free(surroundings);
}

void surroundings_stop(struct surroundings *surroundings)
{
    take_readings(surroundings, &surroundings->end);
}

static void set_fact(struct profile *profile, const char *key, double number)
{
    g_autofree char *text = g_strdup_printf("%.0f", number);
    profile_set_fact(profile, key, text);
}

/* Those of the threads that waited most. One that has exited adds none. */
static void find_awaited_cpus(const struct profile *profile, event_id runq, cpu_set_t *cpus)
{
    g_autofree double *waits_ns = g_new0(double, profile_label_set_count(profile));
    double longest_ns = 0;
    size_t count;
    const struct sample *samples = profile_samples(profile, &count);
    for (const struct sample *sample = samples; sample < samples + count; sample++) {
        waits_ns[sample->labels] += sample->event == runq ? (double)sample->values[MEASURE_TIME] : 0;
        longest_ns = MAX(longest_ns, waits_ns[sample->labels]);
    }
    CPU_ZERO(cpus);
    for (label_set_id set = 0; set < profile_label_set_count(profile); set++) {
        const char *text =
            waits_ns[set] > LEAST_PART_OF_WAIT * longest_ns ? profile_label(profile, set, LABEL_TID) : NULL;
        pid_t tid = text ? (pid_t)g_ascii_strtoll(text, NULL, 10) : 0;
        cpu_set_t allowed;
        if (tid > 0 && sched_getaffinity(tid, sizeof(allowed), &allowed) == 0)
            CPU_OR(cpus, cpus, &allowed);
    }
}

static void add_neighbours(const struct surroundings *surroundings, struct profile *profile)
{
    event_id cpu_event, runq;
    if (!profile_find_event(profile, "cpu", &cpu_event) || !profile_find_event(profile, "runq", &runq))
        return;
    cpu_set_t cpus;
    find_awaited_cpus(profile, runq, &cpus);
    double busy_ns = 0, machine_ns = 0;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        double ticks = (double)(surroundings->end.busy_ticks[cpu] - surroundings->start.busy_ticks[cpu]);
        double time_ns = MAX(ticks, 0) * NS_PER_S / (double)sysconf(_SC_CLK_TCK);
        machine_ns += time_ns;
        busy_ns += CPU_ISSET(cpu, &cpus) ? time_ns : 0;
    }
    /* hearth is no neighbour to blame. */
    busy_ns *=
        1 - (double)(surroundings->end.own_cpu_ns - surroundings->start.own_cpu_ns) / MAX(machine_ns, 1);
    if (busy_ns > 0)
        set_fact(profile, FACT_NEIGHBOURS_PERCENT,
                 100 * MAX(1 - (double)profile_total(profile, cpu_event, MEASURE_TIME) / busy_ns, 0));
}

void surroundings_add_facts(const struct surroundings *surroundings, struct profile *profile)
{
    const struct readings *start = &surroundings->start, *end = &surroundings->end;
    add_neighbours(surroundings, profile);
    if (end->resident_bytes > start->resident_bytes)
        set_fact(profile, FACT_RESIDENT_GROWTH, (double)(end->resident_bytes - start->resident_bytes));
    if (end->throttled_ns > start->throttled_ns)
        set_fact(profile, FACT_THROTTLED_PERCENT,
                 100 * (double)(end->throttled_ns - start->throttled_ns) /
                     (double)MAX(end->time_ns - start->time_ns, 1));
}
