/* cpu, from a timer on each CPU, and the hardware counters. */
#include "bpf/events/scheduler/timeline.h"
#include "bpf/kernel/cookies.h"
#include "bpf/record/recorder.h"

/* CO-RE finds the field, behind the registers of whichever architecture. */
struct bpf_perf_event_data {
    __u64 sample_period;
} __attribute__((preserve_access_index));

struct cpu_clock {
    __u64 due_ns;
    __u64 period_ns;
    /* Of the last tick; `thread` is 0 if that was no target's. */
    __u64 thread;
    __u64 switches;
    __u64 ran_ns;
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct cpu_clock);
} cpu_clocks SEC(".maps");

/* A longer silence is a CPU that was offline, or a machine that was suspended. */
#define LONGEST_GAP_NS 1000000000ULL

/* The kernel skips a perf event's program while another runs on that CPU, and no counter tells of it. The
 * timer keeps to its grid, so the ticks that never arrived can be told from the time. */
static __always_inline __u64 count_missed_ticks(struct cpu_clock *clock, __u64 period_ns)
{
    __u64 now_ns = bpf_ktime_get_ns();
    if (clock->period_ns != period_ns || now_ns < clock->due_ns ||
        now_ns - clock->due_ns > LONGEST_GAP_NS + period_ns)
        clock->due_ns = now_ns;
    __u64 missed = (now_ns - clock->due_ns) / period_ns;
    bool on_grid = now_ns - clock->due_ns - missed * period_ns < period_ns / 16;
    clock->due_ns += (missed + 1) * period_ns;
    clock->period_ns = period_ns;
    /* A tick that comes off the grid after a gap was held up with the whole CPU, by a hypervisor, and that
     * time was nobody's. Beside the fault programs, a skipped tick is the likelier cause all the same. */
    return on_grid || counts(EVENT_FAULTS) ? missed : 0;
}

/* A gap is the target's when the target ran on both sides of it. But a thread that left the CPU meanwhile
 * can have missed no more ticks than its CPU time holds. */
static __always_inline __u64 share_missed_ticks(struct cpu_clock *clock, const struct task_struct *task,
                                                __u64 missed)
{
    __u64 switches = TASK_READ(task, nvcsw) + TASK_READ(task, nivcsw),
          ran_ns = TASK_READ(task, se.sum_exec_runtime);
    if (!clock->thread) {
        missed = 0;
    } else if (missed && clock->thread == (__u64)TASK_READ(task, pid) && clock->switches != switches) {
        __u64 ticks = (ran_ns - clock->ran_ns) / clock->period_ns;
        missed = missed < ticks ? missed : ticks - (ticks > 0);
    }
    clock->thread = TASK_READ(task, pid);
    clock->switches = switches;
    clock->ran_ns = ran_ns;
    return missed;
}

SEC("perf_event")
int on_cpu_tick(struct bpf_perf_event_data *ctx)
{
    const __u32 zero = 0;
    struct cpu_clock *clock = bpf_map_lookup_elem(&cpu_clocks, &zero);
    __u64 period_ns = controls.cpu_period_ns;
    if (!clock || !period_ns)
        return 0;
    struct task_struct *task = current_task();
    __u64 missed = count_missed_ticks(clock, period_ns);
    if (!counts(EVENT_CPU) || !is_target(task)) {
        clock->thread = 0;
        return 0;
    }
    missed = share_missed_ticks(clock, task, missed);

    /* A thinned tick stands for several, so that counts of all windows can be added. */
    __u64 weight = controls.cpu_weight;
    struct amount amount = {.event = EVENT_CPU,
                            .count = weight,
                            .time_ns = period_ns,
                            .basis = weight > 1 ? BASIS_SCALED : BASIS_EXACT};
    struct scratch *scratch = scratch_acquire(task);
    if (!scratch) {
        count_as_lost(EVENT_CPU, LOST_NO_SCRATCH, weight * (1 + missed), period_ns * (1 + missed), 0);
        return 0;
    }
    take_stacks(HOOK(perf), scratch, BOTH_STACKS);
    add_amount(&scratch->tally, amount);
    send_tick(&scratch->tally);
    if (missed) {
        scratch->tally.key.user_stack = counts(EVENT_FAULTS) ? STACK_LOST_RECURSION : STACK_LOST_THROTTLED;
        scratch->tally.key.kernel_stack = STACK_NONE;
        amount.count *= missed;
        amount.time_ns *= missed;
        add_amount(&scratch->tally, amount);
    }
    scratch_release(scratch);
    return 0;
}

/* When there are more events than counters, each counts for only a share of the time. */
static __always_inline __u64 scale_for_multiplexing(struct bpf_perf_event_data *ctx, __u64 period)
{
    struct bpf_perf_event_value value;
    if (bpf_perf_prog_read_value(ctx, &value, sizeof(value)) || value.running < 1024 ||
        value.running >= value.enabled)
        return period;
    return period * (value.enabled / (value.running / 1024)) / 1024;
}

SEC("perf_event")
int on_counter_overflow(struct bpf_perf_event_data *ctx)
{
    struct task_struct *task = current_task();
    __u32 event = (__u32)perf_event_cookie(ctx);
    if (counts(event) && is_target(task))
        record_here(
            HOOK(perf), task, BOTH_STACKS,
            (struct amount){.event = event, .count = scale_for_multiplexing(ctx, ctx->sample_period)});
    return 0;
}
