/* faults, from the software perf events before and after each one. */
#include <bpf/bpf.h>

#include "capture/kernel/skeleton.h"
#include "capture/load/event_source.h"

#define FAULTS EVENT_BIT(EVENT_FAULTS)

static const struct source_program programs[] = {
    {"scan_faults", .events = FAULTS},
    {"on_faulting_task_exit", .events = FAULTS},
    {"on_memory_change", FAULTS, .essential = "rss_stat"},
    {"on_fault_start", .events = FAULTS},
    {"on_fault_end", FAULTS, .traits = PROGRAM_WALKS},
    {0},
};

static const struct perf_trigger triggers[] = {
    {EVENT_FAULTS, "on_fault_end", FAULT_MINOR, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MIN,
     TRIGGER_EVERY_TIME, .is_occurrence = true},
    {EVENT_FAULTS, "on_fault_end", FAULT_MAJOR, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MAJ,
     TRIGGER_EVERY_TIME, .is_occurrence = true},
    {EVENT_FAULTS, "on_fault_start", .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_PAGE_FAULTS,
     .rate = TRIGGER_EVERY_TIME},
    {0},
};

static const struct source_budget budgets[] = {{BUDGET_FAULTS, FAULTS, .of_agent = AGENT_ALLOWANCE}, {0}};

static bool configure(const struct source_setup *setup, GError **error G_GNUC_UNUSED)
{
    bpf_map__set_max_entries(setup->skeleton->maps.memory_seen, setup->limits->in_flight);
    return true;
}

static label_set_id label(struct profile *profile, label_set_id set, const struct count_key *key,
                          struct stack_table *stack_table G_GNUC_UNUSED)
{
    return profile_with_label(profile, set, "fault", key->detail == FAULT_MAJOR ? "major" : "minor");
}

static uint64_t count_runs(const struct capture_bpf *skeleton)
{
    int cpu_count = MAX(libbpf_num_possible_cpus(), 1);
    g_autofree struct fault_cpu *cpus = g_new0(struct fault_cpu, cpu_count);
    if (bpf_map_lookup_elem(bpf_map__fd(skeleton->maps.fault_cpus), &(uint32_t){0}, cpus) != 0)
        return 0;
    uint64_t runs = 0;
    for (int cpu = 0; cpu < cpu_count; cpu++)
        runs += cpus[cpu].finished;
    return runs;
}

const struct event_source faults_source = {
    .programs = programs,
    .triggers = triggers,
    .budgets = budgets,
    .configure = configure,
    .before_start = "scan_faults",
    .before_end = "scan_faults",
    .label = label,
    .count_runs = count_runs,
};
