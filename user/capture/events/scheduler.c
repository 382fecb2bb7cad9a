/* offcpu, runq, wakeup, lock and switches. */
#include "base/clock.h"
#include "capture/events/wait_states.h"
#include "capture/kernel/skeleton.h"
#include "capture/load/event_source.h"
#include "capture/load/settings.h"
#include "include/lock_records.h"

static bool lacks_sched_exit(const volatile struct settings *settings)
{
    return !settings->has_sched_exit;
}

static const struct source_program programs[] = {
    {"make_thread_states", .events = SCHEDULER_EVENTS},
    {"scan_sleepers", .events = WAIT_EVENTS},
    {"recheck_sleepers", .events = WAIT_EVENTS},
    {"describe_owners", .events = EVENT_BIT(EVENT_LOCK)},
    {"on_scheduler_exit", WAIT_EVENTS, .traits = PROGRAM_WALKS},
    {"on_waiting_call_exit", WAIT_EVENTS, PROGRAM_WALKS, .is_needed = lacks_sched_exit},
    {"on_waking", WAIT_EVENTS, PROGRAM_WALKS, .essential = "sched_waking"},
    {"on_switch", SCHEDULER_EVENTS, PROGRAM_WALKS, .essential = "sched_switch"},
    {0},
};

#define RECORD_ALLOWANCE                                                                                     \
    {                                                                                                        \
        .per_second = 500, .burst = 6000                                                                     \
    }

static const struct source_budget budgets[] = {
    {BUDGET_WAITS, WAIT_EVENTS, .of_agent = AGENT_ALLOWANCE, .of_record = RECORD_ALLOWANCE},
    {BUDGET_WAKERS, EVENT_BIT(EVENT_WAKEUP), .of_agent = AGENT_ALLOWANCE, .of_record = RECORD_ALLOWANCE},
    {BUDGET_HOLDS, EVENT_BIT(EVENT_LOCK), .of_agent = AGENT_ALLOWANCE, .of_record = RECORD_ALLOWANCE},
    {BUDGET_SWITCHES, EVENT_BIT(EVENT_SWITCHES), .of_agent = AGENT_ALLOWANCE, .of_record = RECORD_ALLOWANCE},
    /* They come all at once, a window apart. */
    {BUDGET_SLEEPERS, WAIT_EVENTS, .of_agent = {.per_second = 4, .burst = 1000},
     .half_life_ns = 20 * NS_PER_S},
    {0},
};

static void size_lock_maps(const struct source_setup *setup)
{
    const struct capture_bpf *skeleton = setup->skeleton;
    bpf_map__set_max_entries(skeleton->maps.contended_locks, setup->limits->in_flight);
    bpf_map__set_max_entries(skeleton->maps.wanted_owners, MOST_WANTED_OWNERS);
    if (bpf_map__type(skeleton->maps.lock_states) == BPF_MAP_TYPE_HASH)
        bpf_map__set_max_entries(skeleton->maps.lock_states, setup->limits->threads / 2);
}

static bool configure(const struct source_setup *setup, GError **error)
{
    struct settings *settings = setup->settings;
    settings->min_wait_ns = (uint64_t)setup->options->min_wait_ns;
    settings->lists_waits = settings_lists_waits(setup->options, setup->event_set);
    settings->has_sched_exit = machine_has_tracepoint(setup->machine, "sched_exit_tp");
    settings->keeps_timeline = settings_keeps_timeline(setup->options, setup->event_set);
    settings->timeline_ring_bytes = setup->limits->record_ring_bytes / 2;
    if (settings->keeps_timeline && bpf_map__type(setup->skeleton->maps.thread_lanes) == BPF_MAP_TYPE_HASH)
        bpf_map__set_max_entries(setup->skeleton->maps.thread_lanes, setup->limits->threads);
    if (settings->lists_waits)
        bpf_map__set_max_entries(setup->skeleton->maps.longest_waits, setup->limits->in_flight);
    if (event_set_has(setup->event_set, EVENT_LOCK))
        size_lock_maps(setup);
    return wait_states_parse(setup->options->wait_states, &settings->wait_states, error);
}

static uint64_t account_detail(const struct count_key *key)
{
    return key->event == EVENT_OFFCPU || key->event == EVENT_SWITCHES ? key->detail : 0;
}

static void split_total(const struct account *account, struct tally total, GArray *tallies)
{
    bool is_of_waits = account->event == EVENT_OFFCPU;
    if (is_of_waits)
        total.key.detail &= WAIT_ACCOUNT_STATE;
    if (!is_of_waits || account->detail & WAIT_ACCOUNT_BLOCKED)
        g_array_append_val(tallies, total);
    total.key.event = EVENT_LOCK;
    total.key.detail = 0;
    if (is_of_waits && account->detail & WAIT_ACCOUNT_LOCK)
        g_array_append_val(tallies, total);
    if (!is_of_waits || !(account->detail & WAIT_ACCOUNT_RUNQ))
        return;
    total.key.event = EVENT_RUNQ;
    total.value.time_ns = account->left_to_chance.of[SIZE_RUNQ_TIME];
    g_array_append_val(tallies, total);
}

static const char *last_frame(const struct count_key *key)
{
    if (key->event == EVENT_RUNQ && key->detail)
        return key->detail & RUNQ_THROTTLED ? MARKER_THROTTLED : "[new thread]";
    if (key->event == EVENT_SWITCHES)
        return key->detail == SWITCH_VOLUNTARY ? "[voluntary]" : "[involuntary]";
    return NULL;
}

static label_set_id label(struct profile *profile, label_set_id set, const struct count_key *key,
                          struct stack_table *stack_table G_GNUC_UNUSED)
{
    if (key->event != EVENT_OFFCPU)
        return set;
    return profile_with_label(profile, set, LABEL_STATE, wait_state_name(key->detail));
}

const struct event_source scheduler_source = {
    .programs = programs,
    .budgets = budgets,
    .configure = configure,
    .before_start = "make_thread_states",
    .last_frame = last_frame,
    .account_detail = account_detail,
    .split_total = split_total,
    .label = label,
};
