#include "capture/switchboard.h"

#include <bpf/bpf.h>

#include "base/clock.h"
#include "capture/kernel/skeleton.h"
#include "capture/worker.h"

#define NEVER UINT64_MAX

struct circuit_state {
    struct circuit circuit;
    const struct event_source *source;
    unsigned thinning;
    int64_t on_since_ns; /* 0 while it does not count */
    int64_t earlier_on_ns;
};

struct switchboard {
    const struct capture_options *options;
    struct programs *programs;
    struct cpus *cpus;
    struct worker *worker;
    volatile struct controls *controls;
    uint64_t attached; /* EVENT_BIT of each */
    unsigned counter_frequency_hz;
    int timing_fd;
    size_t count;
    struct circuit_state states[MAX_CIRCUITS];
};

static void set_rates(struct switchboard *switchboard, const struct circuit_state *state)
{
    const struct capture_options *options = switchboard->options;
    limits_set_budgets(switchboard->controls, state->circuit.codes, options, state->thinning);
    if (state->source == &cpu_source) {
        switchboard->controls->cpu_period_ns = (uint64_t)(NS_PER_S / options->frequency_hz) * state->thinning;
        switchboard->controls->cpu_weight = state->thinning;
    } else if (state->circuit.is_periodic) {
        switchboard->counter_frequency_hz = MAX(options->frequency_hz / state->thinning, 1);
    }
}

static void add_circuit(struct switchboard *switchboard, const struct event_set *event_set,
                        const struct event_source *source)
{
    struct circuit_state state = {.source = source, .thinning = 1};
    size_t count = 0;
    for (enum event_code code = 0; code < EVENT_CODES; code++) {
        if (event_set->codes & EVENT_BIT(code) && event_source_of(code) == source) {
            state.circuit.codes |= EVENT_BIT(code);
            state.circuit.events[count++] = event_set->events[code].name;
        }
    }
    state.circuit.is_periodic = source->triggers && source->triggers->rate != TRIGGER_EVERY_TIME;
    g_assert(switchboard->count < MAX_CIRCUITS);
    switchboard->states[switchboard->count++] = state;
    set_rates(switchboard, &state);
}

/* It has no event of its own, and its name serves notices. */
static void add_dear_circuit(struct switchboard *switchboard)
{
    g_assert(switchboard->count < MAX_CIRCUITS);
    switchboard->states[switchboard->count++] = (struct circuit_state){
        .circuit = {.codes = DEAR_PROGRAMS, .events = {"the ends of system calls"}, .is_dear = true},
        .thinning = 1,
    };
    switchboard->attached |= DEAR_PROGRAMS;
}

struct switchboard *switchboard_create(const struct capture_options *options,
                                       const struct event_set *event_set, struct programs *programs,
                                       struct cpus *cpus, struct worker *worker)
{
    struct switchboard *switchboard = g_new(struct switchboard, 1);
    *switchboard = (struct switchboard){
        .options = options,
        .programs = programs,
        .cpus = cpus,
        .worker = worker,
        .controls = &programs_skeleton(programs)->bss->controls,
        .attached = event_set->codes,
        .timing_fd = -1,
    };
    switchboard->controls->sliced_call_weight = 1;
    switchboard->controls->kept_wait_ns = limits_kept_wait_ns(options);
    switchboard->controls->waits_since_ns = switchboard->controls->waits_until_ns = NEVER;
    struct source_list list = event_sources_of(event_set->codes);
    for (const struct event_source *const *source = list.sources; *source; source++) {
        if (!(*source)->paces_itself)
            add_circuit(switchboard, event_set, *source);
    }
    if (programs_any_dear(programs))
        add_dear_circuit(switchboard);
    return switchboard;
}

void switchboard_destroy(struct switchboard *switchboard)
{
    if (!switchboard)
        return;
    fd_close(&switchboard->timing_fd);
    g_free(switchboard);
}

bool switchboard_attach(struct switchboard *switchboard, GError **error)
{
    uint64_t events = switchboard->attached;
    return programs_attach(switchboard->programs, events, error) &&
           cpus_attach(switchboard->cpus, events, switchboard->counter_frequency_hz, error) &&
           programs_prepare(switchboard->programs, events & ~switchboard->controls->events, 0, error);
}

bool switchboard_start(struct switchboard *switchboard, GError **error)
{
    volatile struct controls *controls = switchboard->controls;
    uint64_t starting = switchboard->attached & ~controls->events;
    int64_t now_ns = clock_monotonic_ns();
    if (starting & WAIT_EVENTS) {
        controls->waits_until_ns = NEVER;
        controls->waits_since_ns = (uint64_t)now_ns;
    }
    controls->events |= starting;
    for (size_t i = 0; i < switchboard->count; i++) {
        if (switchboard->states[i].circuit.codes & starting)
            switchboard->states[i].on_since_ns = now_ns;
    }
    return !(starting & WAIT_EVENTS) || worker_drain(switchboard->worker, DRAIN_SLEEPERS, error);
}

/* The waits' clock stands still from now on, so it does not matter how long the scan of sleepers takes. */
static bool stop(struct switchboard *switchboard, struct circuit_state *state, GError **error)
{
    volatile struct controls *controls = switchboard->controls;
    int64_t now_ns = clock_monotonic_ns();
    bool scanned = true;
    if (state->circuit.codes & WAIT_EVENTS) {
        controls->waits_until_ns = (uint64_t)now_ns;
        controls->events &= ~EVENT_BIT(EVENT_SWITCHES);
        scanned = worker_drain(switchboard->worker, DRAIN_SLEEPERS, error);
        controls->waits_since_ns = NEVER;
    }
    controls->events &= ~state->circuit.codes;
    state->earlier_on_ns += now_ns - state->on_since_ns;
    state->on_since_ns = 0;
    return scanned;
}

size_t switchboard_circuit_count(const struct switchboard *switchboard)
{
    return switchboard->count;
}

const struct circuit *switchboard_circuit(const struct switchboard *switchboard, size_t circuit)
{
    return &switchboard->states[circuit].circuit;
}

bool switchboard_set_thinning(struct switchboard *switchboard, size_t circuit, unsigned factor,
                              GError **error)
{
    struct circuit_state *state = &switchboard->states[circuit];
    state->thinning = factor;
    set_rates(switchboard, state);
    return cpus_attach(switchboard->cpus, switchboard->attached, switchboard->counter_frequency_hz, error);
}

void switchboard_note_parts(struct switchboard *switchboard, size_t circuit, unsigned parts)
{
    if (switchboard->states[circuit].circuit.is_dear)
        switchboard->controls->sliced_call_weight = parts;
}

bool switchboard_set_on(struct switchboard *switchboard, size_t circuit, bool on, GError **error)
{
    struct circuit_state *state = &switchboard->states[circuit];
    if (on == (state->on_since_ns != 0))
        return true;
    if (!on) {
        switchboard->attached &= ~state->circuit.codes;
        return stop(switchboard, state, error) && switchboard_attach(switchboard, error);
    }
    switchboard->attached |= state->circuit.codes;
    if (!switchboard_attach(switchboard, error)) {
        switchboard->attached &= ~state->circuit.codes;
        return false;
    }
    switchboard->controls->is_resuming = (state->circuit.codes & WAIT_EVENTS) != 0;
    bool started = switchboard_start(switchboard, error);
    switchboard->controls->is_resuming = false;
    return started;
}

int64_t switchboard_on_ns(const struct switchboard *switchboard, size_t circuit)
{
    const struct circuit_state *state = &switchboard->states[circuit];
    return state->earlier_on_ns + (state->on_since_ns ? clock_monotonic_ns() - state->on_since_ns : 0);
}

bool switchboard_set_timing(struct switchboard *switchboard, bool on, GError **error)
{
    if (!on)
        fd_close(&switchboard->timing_fd);
    else if (switchboard->timing_fd < 0 &&
             (switchboard->timing_fd = bpf_enable_stats(BPF_STATS_RUN_TIME)) < 0)
        return fail_errno(error, "cannot time the BPF programs, which needs CAP_SYS_ADMIN");
    return true;
}

int64_t switchboard_run_ns(const struct switchboard *switchboard, size_t circuit)
{
    return (int64_t)programs_run_ns(switchboard->programs, switchboard->states[circuit].circuit.codes);
}

int64_t switchboard_common_run_ns(const struct switchboard *switchboard)
{
    return (int64_t)programs_run_ns(switchboard->programs, 0);
}
