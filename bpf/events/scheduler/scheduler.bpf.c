/* offcpu, runq, wakeup and switches. Every wait is timed. While a thread is within its budget, its stack is
 * taken as it leaves the CPU. Past the budget the choice waits until the length is known, and the stack is
 * taken when the thread runs again: short waits are then sampled, and a long one still keeps its own stack.
 */
#include "bpf/events/scheduler/longest_waits.h"
#include "bpf/events/scheduler/waits.h"

/* What a wait that has ended adds to each event. */
struct charge {
    __u64 blocked_ns;
    __u64 blocked_count;
    __u64 runq_ns;
    __u64 runq_count;
    __u64 started_ns;
    __u64 length_ns; /* as it really was, with no weight */
    __u64 waker;
    __u64 kernel_stack;
    __u32 state;
    __u32 runq;
    __u32 weighted;
    __u32 was_scanned; /* earlier windows have had part of its time, and wait to hear of the waker */
    __u32 pending;     /* waits for its thread, which now has this CPU, to take its own stack */
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct charge);
} charges SEC(".maps");

static __always_inline struct charge *cpu_charge(void)
{
    const __u32 zero = 0;
    return bpf_map_lookup_elem(&charges, &zero);
}

/* Adds a charge under the thread and stacks in the scratch's tally. */
__noinline int add_charge(struct scratch *scratch, const struct charge *charge)
{
    if (!scratch || !charge)
        return 0;
    struct tally *tally = &scratch->tally;
    __u32 weighted = charge->weighted;
    if (counts(EVENT_RUNQ) && (charge->runq_ns || charge->runq_count))
        add_amount(tally, (struct amount){charge->runq, charge->runq_count, charge->runq_ns, 0, EVENT_RUNQ,
                                          weighted});
    if (!charge->blocked_ns && !charge->blocked_count)
        return 0;
    if (counts(EVENT_OFFCPU))
        add_amount(tally, (struct amount){charge->state, charge->blocked_count, charge->blocked_ns, 0,
                                          EVENT_OFFCPU, weighted});
    if (counts(EVENT_WAKEUP))
        add_amount(tally, (struct amount){charge->waker, charge->blocked_count, charge->blocked_ns, 0,
                                          EVENT_WAKEUP, weighted});
    __u64 place = wait_place(tally->key.thread.tid, tally->key.user_stack, tally->key.kernel_stack);
    bool listed = may_be_listed(charge->length_ns) && is_among_longest(place, charge->length_ns);
    if (!listed && !(counts(EVENT_WAKEUP) && charge->was_scanned))
        return 0;
    tally->key.event = EVENT_WAKEUP;
    tally->key.detail = charge->waker;
    tally->value.count = 1;
    tally->value.time_ns = charge->length_ns;
    tally->value.bytes = 0;
    tally->started_ns = charge->started_ns;
    if (!send_tally(tally, RECORD_WAIT))
        __sync_fetch_and_add(&gauges.unsent_waits, 1);
    else if (listed)
        note_long_wait(place, charge->length_ns);
    return 0;
}

__noinline int lose_charge(const struct charge *charge)
{
    if (!charge)
        return 0;
    count_as_lost(EVENT_OFFCPU, LOST_NO_SCRATCH, charge->blocked_count, charge->blocked_ns, 0);
    count_as_lost(EVENT_WAKEUP, LOST_NO_SCRATCH, charge->blocked_count, charge->blocked_ns, 0);
    return count_as_lost(EVENT_RUNQ, LOST_NO_SCRATCH, charge->runq_count, charge->runq_ns, 0);
}

/* Runs in the thread that waited, before it is back in user space. */
static __always_inline void settle_pending_charge(struct hook hook, enum stacks stacks)
{
    struct charge *charge = cpu_charge();
    if (!charge || !charge->pending)
        return;
    charge->pending = false;
    struct scratch *scratch = scratch_acquire(bpf_get_current_task_btf());
    if (!scratch) {
        lose_charge(charge);
        return;
    }
    scratch->tally.key.kernel_stack = charge->kernel_stack;
    take_stacks(hook, scratch, stacks);
    add_charge(scratch, charge);
    scratch_release(scratch);
}

static __always_inline void choose_wait_mode(struct thread_state *thread, struct task_struct *task,
                                             bool in_budget)
{
    struct wait *wait = &thread->wait;
    wait->weight = 1;
    if (!counts_any(WAIT_EVENTS) || (!counts(EVENT_RUNQ) && !blocking_counts(wait, settings.min_wait_ns))) {
        wait->mode = WAIT_IGNORED;
    } else if (in_budget) {
        wait->mode = WAIT_HAS_STACK;
    } else if (can_defer(task)) {
        wait->mode = WAIT_SAMPLED;
    } else {
        wait->weight = sampler_pass(&thread->occurrences[EVENT_WAKEUP], 1, controls.undeferred_stride);
        wait->mode = wait->weight ? WAIT_HAS_STACK : WAIT_IGNORED;
    }
}

static __always_inline void take_leaving_stacks(void *ctx, struct task_struct *task, struct wait *wait,
                                                struct amount switched)
{
    struct scratch *scratch = scratch_acquire_unlabelled(task);
    if (!scratch) {
        wait->user_stack = STACK_LOST_MAP_BUSY;
        wait->kernel_stack = STACK_NONE;
        lose_amount(switched);
        return;
    }
    take_stacks(HOOK(switch), scratch, BOTH_STACKS);
    wait->user_stack = scratch->tally.key.user_stack;
    wait->kernel_stack = scratch->tally.key.kernel_stack;
    if (switched.count) {
        label_with_cgroups(scratch, task);
        add_amount(&scratch->tally, switched);
    }
    scratch_release(scratch);
}

/* A waker holds the thread's pi_lock from before sched_waking until it has changed the thread's state. */
static __always_inline bool is_being_woken(const struct task_struct *task)
{
    return task->pi_lock.raw_lock.val.counter || task->__state == TASK_WAKING;
}

static __always_inline void leave_cpu(void *ctx, struct task_struct *task, struct thread_state *thread,
                                      bool preempted, __u32 state, __u64 now_ns)
{
    struct amount switched = {
        .event = EVENT_SWITCHES, .detail = !preempted && state, .count = counts(EVENT_SWITCHES)};
    if (!thread) {
        lose_amount(switched);
        count_as_lost(EVENT_RUNQ, LOST_NO_SCRATCH, 1, 0, 0);
        count_as_lost(EVENT_OFFCPU, LOST_NO_SCRATCH, switched.detail, 0, 0);
        count_as_lost(EVENT_WAKEUP, LOST_NO_SCRATCH, switched.detail, 0, 0);
        return;
    }
    struct wait *wait = &thread->wait;
    /* Else it was woken from some sleep that never came to a switch. */
    if (wait->woken_early && !is_being_woken(task))
        wait->woken_early = false;
    /* A thread that meant to sleep and found a signal pending is running again by now. */
    wait->blocks = !preempted && task->__state != 0;
    wait->state = classify_state(state);
    bool in_budget = budget_allows(thread, BUDGET_SWITCHES, now_ns);
    choose_wait_mode(thread, task, in_budget);
    if (state & TASK_DEAD)
        wait->mode = WAIT_IGNORED;
    if (switched.count && !in_budget) {
        switched.count =
            sampler_pass(&thread->occurrences[EVENT_SWITCHES], 1, controls.budgets[BUDGET_SWITCHES].stride);
        switched.weighted = true;
    }
    if (wait->mode == WAIT_HAS_STACK || switched.count)
        take_leaving_stacks(ctx, task, wait, switched);
    wait->started_ns = wait->woken_ns = now_ns;
    if (wait->mode == WAIT_IGNORED) {
        wait->mark = PHASE_RUNNING;
        return;
    }
    wait->waker = WAKER_UNKNOWN;
    wait->runq = 0;
    wait->ran_ns = task->se.sum_exec_runtime;
    if (!wait->blocks)
        note_run_queue(wait, task);
    barrier();
    wait->mark = now_ns | (wait->blocks ? PHASE_BLOCKED : PHASE_RUNNABLE);
}

static __always_inline __u64 sample_time(struct sampler *sampler, __u64 time_ns)
{
    return time_ns >= controls.wait_stride_ns ? time_ns
                                              : sampler_pass(sampler, time_ns, controls.wait_stride_ns);
}

/* A wait as long as the stride is always taken and counts as itself. A shorter one counts for a stride of
 * time or of waits if it is picked for that, and else for nothing. */
static __always_inline void sample_charge(struct thread_state *thread, struct charge *charge)
{
    __u64 stride = controls.budgets[BUDGET_SWITCHES].stride;
    if (charge->blocked_count && charge->length_ns < controls.wait_stride_ns) {
        charge->blocked_count = sampler_pass(&thread->occurrences[EVENT_OFFCPU], 1, stride);
        charge->blocked_ns = sample_time(&thread->blocked_time, charge->blocked_ns);
        charge->weighted = true;
    }
    if (charge->runq_count && charge->runq_ns < controls.wait_stride_ns) {
        charge->runq_count = sampler_pass(&thread->occurrences[EVENT_RUNQ], 1, stride);
        charge->runq_ns = sample_time(&thread->runq_time, charge->runq_ns);
        charge->weighted = true;
    }
}

/* False if the thread was in no wait that is being timed. */
static __always_inline bool end_wait(struct wait *wait, struct charge *charge, __u64 now_ns)
{
    __u64 mark = __sync_lock_test_and_set(&wait->mark, PHASE_RUNNING);
    bool woken_early = wait->woken_early;
    wait->woken_early = false;
    if (mark == PHASE_RUNNING || wait->started_ns < controls.waits_since_ns)
        return false;
    __u64 blocked_ns = __sync_lock_test_and_set(&wait->blocked_ns, 0);
    __u64 runq_ns = elapsed_ns(mark & ~PHASE_MASK, now_ns);
    if ((mark & PHASE_MASK) == PHASE_BLOCKED && !woken_early) {
        /* Its waking went unseen. */
        blocked_ns += runq_ns;
        runq_ns = 0;
        wait->woken_ns = now_ns;
    }
    __u64 length_ns = elapsed_ns(wait->started_ns, wait->woken_ns);
    __u64 blocked_weight = blocking_counts(wait, length_ns) ? wait->weight : 0;
    __u64 runq_weight =
        counts(EVENT_RUNQ) && elapsed_ns(wait->woken_ns, now_ns) >= settings.min_wait_ns ? wait->weight : 0;
    *charge = (struct charge){
        .blocked_ns = blocked_ns * blocked_weight,
        .blocked_count = blocked_weight,
        .was_scanned = (blocked_ns < length_ns),
        .runq_ns = runq_ns * runq_weight,
        .runq_count = runq_weight,
        .started_ns = wait->started_ns,
        .length_ns = length_ns,
        .waker = wait->waker,
        .state = wait->state,
        .weighted = (wait->weight > 1),
    };
    return true;
}

/* `unseen` is for a wait that ended earlier, after which the thread has run on. */
static __always_inline void enter_cpu(struct task_struct *task, struct thread_state *thread, __u64 now_ns,
                                      bool unseen)
{
    struct charge *charge = cpu_charge();
    struct wait *wait = &thread->wait;
    if (!charge || !end_wait(wait, charge, now_ns))
        return;
    __u32 mode = wait->mode;
    if (mode == WAIT_SAMPLED)
        sample_charge(thread, charge);
    if (unseen && mode != WAIT_HAS_STACK) {
        mode = WAIT_HAS_STACK;
        wait->user_stack = STACK_LOST_RECURSION;
        wait->kernel_stack = STACK_NONE;
    }
    if (!(charge->blocked_ns | charge->blocked_count | charge->runq_ns | charge->runq_count))
        return;
    charge->runq = runq_detail(wait);
    if (mode != WAIT_HAS_STACK && settings.has_sched_exit) {
        charge->pending = true;
        return;
    }
    struct scratch *scratch = scratch_acquire(task);
    if (!scratch) {
        lose_charge(charge);
        return;
    }
    if (mode != WAIT_HAS_STACK) {
        /* By the end of the system call, the kernel's part of the stack will be gone. */
        long size = bpf_get_task_stack(task, scratch->walk.words, KERNEL_STACK_MAX_WORDS * 8, 0);
        charge->kernel_stack = name_kernel_stack(scratch, size);
        charge->pending = true;
    } else {
        scratch->tally.key.user_stack = wait->user_stack;
        scratch->tally.key.kernel_stack = wait->kernel_stack;
        add_charge(scratch, charge);
    }
    scratch_release(scratch);
}

SEC("tp_btf/sched_switch")
int on_switch(__u64 *ctx)
{
    struct task_struct *previous = TRACEPOINT_ARGUMENT(struct task_struct *, 1);
    struct task_struct *next = TRACEPOINT_ARGUMENT(struct task_struct *, 2);
    if (!settings.has_sched_exit)
        settle_pending_charge(HOOK(switch), USER_STACK_ONLY);
    /* Of processes, only targets have a state. A launched command has its own before it is one. */
    struct thread_state *leaving = settings.scope == SCOPE_PROCESSES ? find_thread(previous) : NULL;
    bool leaves =
        counts_any(SCHEDULER_EVENTS) && ((leaving && leaving->wait.started_ns) || is_target(previous));
    if (leaves && settings.scope != SCOPE_PROCESSES)
        leaving = find_thread(previous);
    struct thread_state *entering = find_thread(next);
    bool enters = entering && entering->wait.mark != PHASE_RUNNING;
    if (!leaves && !enters)
        return 0;
    __u64 now_ns = wait_clock_ns();
    if (leaves && leaving && leaving->wait.mark != PHASE_RUNNING)
        enter_cpu(previous, leaving, unseen_end_ns(&leaving->wait, previous, now_ns), true);
    if (leaves)
        leave_cpu(ctx, previous, leaving, (bool)ctx[0], (__u32)ctx[3], now_ns);
    if (enters)
        enter_cpu(next, entering, now_ns, false);
    return 0;
}

SEC("raw_tp/sched_exit_tp")
int on_scheduler_exit(__u64 *ctx)
{
    /* If the kernel skipped on_switch, this is the last moment at which the wait still has its stack. */
    struct task_struct *task = bpf_get_current_task_btf();
    struct thread_state *thread = find_thread(task);
    if (thread && thread->wait.mark != PHASE_RUNNING)
        enter_cpu(task, thread, wait_clock_ns(), false);
    settle_pending_charge(HOOK(raw), BOTH_STACKS);
    return 0;
}

SEC("raw_tp/sys_exit")
int on_waiting_call_exit(__u64 *ctx)
{
    settle_pending_charge(HOOK(raw), USER_STACK_ONLY);
    return 0;
}

static __always_inline bool wants_waker(struct thread_state *thread, struct task_struct *task,
                                        __u64 length_ns)
{
    const struct wait *wait = &thread->wait;
    if (!blocking_counts(wait, length_ns))
        return false;
    bool taken = wait->mode != WAIT_SAMPLED || length_ns >= controls.wait_stride_ns;
    if (taken && may_be_listed(length_ns) &&
        (wait->mode != WAIT_HAS_STACK ||
         is_among_longest(wait_place(visible_id(task), wait->user_stack, wait->kernel_stack), length_ns)))
        return true;
    return counts(EVENT_WAKEUP) &&
           (taken || sampler_reaches(&thread->blocked_time, length_ns, controls.wait_stride_ns) ||
            sampler_reaches(&thread->occurrences[EVENT_OFFCPU], 1, controls.budgets[BUDGET_SWITCHES].stride));
}

/* Whether the current task merely lent its stack to an interrupt is told in user space, from its kernel
 * frames. */
static __always_inline __u64 take_waker(void *ctx)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct scratch *scratch = scratch_acquire_unlabelled(task);
    if (!scratch)
        return WAKER_UNKNOWN;
    take_kernel_stack(HOOK(waking), scratch);
    if (is_target(task))
        take_user_stack(HOOK(waking), scratch);
    struct waker *waker = (struct waker *)scratch->walk.words;
    waker->user_stack = scratch->tally.key.user_stack;
    waker->kernel_stack = scratch->tally.key.kernel_stack;
    copy_task_name(waker->name, task->group_leader);
    __u64 id = send_short_record(scratch, RECORD_WAKER, sizeof(*waker) / 8);
    scratch_release(scratch);
    return id < STACK_FIRST_HASH ? WAKER_UNKNOWN : id;
}

SEC("tp_btf/sched_waking")
int on_waking(__u64 *ctx)
{
    struct task_struct *task = TRACEPOINT_ARGUMENT(struct task_struct *, 0);
    struct thread_state *thread = find_thread(task);
    if (!thread)
        return 0;
    struct wait *wait = &thread->wait;
    if ((wait->mark & PHASE_MASK) != PHASE_BLOCKED) {
        wait->woken_early = true;
        return 0;
    }
    __u64 now_ns = wait_clock_ns();
    wait->woken_ns = now_ns;
    note_run_queue(wait, task);
    /* A scan may claim the blocked time while the waker's stack is being taken. */
    wait->waker = WAKER_NOT_YET;
    __u64 mark = __sync_lock_test_and_set(&wait->mark, now_ns | PHASE_RUNNABLE);
    wait->blocked_ns = elapsed_ns(mark & ~PHASE_MASK, now_ns);
    bool is_wanted = wants_waker(thread, task, elapsed_ns(wait->started_ns, now_ns));
    wait->waker = is_wanted ? take_waker(ctx) : WAKER_UNKNOWN;
    return 0;
}
