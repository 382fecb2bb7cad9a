/* offcpu, runq, wakeup and switches. */
#include "capture/events/wait_states.h"
#include "capture/kernel/skeleton.h"
#include "capture/load/event_source.h"
#include "capture/load/settings.h"

static bool lacks_sched_exit(const volatile struct settings *settings)
{
    return !settings->has_sched_exit;
}

static const struct source_program programs[] = {
    {"make_thread_states", .events = SCHEDULER_EVENTS},
    {"scan_sleepers", .events = WAIT_EVENTS},
    {"recheck_sleepers", .events = WAIT_EVENTS},
    {"on_scheduler_exit", WAIT_EVENTS, .traits = PROGRAM_WALKS},
    {"on_waiting_call_exit", WAIT_EVENTS, PROGRAM_WALKS, .is_needed = lacks_sched_exit},
    {"on_waking", WAIT_EVENTS, PROGRAM_WALKS, .essential = "sched_waking"},
    {"on_switch", SCHEDULER_EVENTS, PROGRAM_WALKS, .essential = "sched_switch"},
    {0},
};

static const struct source_budget budget = {
    BUDGET_SWITCHES,
    .of_record = {.per_second = 500, .burst = 5000, .stride = 256},
    .of_agent = {.per_second = 2, .burst = 20, .stride = 512},
};

static bool configure(const struct source_setup *setup, GError **error)
{
    struct settings *settings = setup->settings;
    settings->min_wait_ns = (uint64_t)setup->options->min_wait_ns;
    settings->lists_waits = settings_lists_waits(setup->options, setup->event_set);
    settings->has_sched_exit = machine_has_tracepoint(setup->machine, "sched_exit_tp");
    if (settings->lists_waits)
        bpf_map__set_max_entries(setup->skeleton->maps.longest_waits, setup->limits->in_flight);
    return wait_states_parse(setup->options->wait_states, &settings->wait_states, error);
}

static const char *last_frame(const struct count_key *key)
{
    if (key->event == EVENT_RUNQ && key->detail)
        return key->detail & RUNQ_THROTTLED ? "[throttled]" : "[new thread]";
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
    .budget = &budget,
    .configure = configure,
    .before_start = "make_thread_states",
    .last_frame = last_frame,
    .label = label,
};
