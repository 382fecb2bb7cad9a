/* offcpu, runq, wakeup, lock and switches. Every wait is timed. Within the budget, a thread's stack is taken
 * as it leaves the CPU. Past the budget the choice waits until the length is known, and the stack is taken
 * when the thread runs again: short waits are then sampled, and a long one still keeps its own stack. */
#include "bpf/events/scheduler/locks.h"
#include "bpf/events/scheduler/longest_waits.h"
#include "bpf/events/scheduler/timeline.h"
#include "bpf/events/scheduler/waits.h"

/* What a wait that has ended adds to each event. */
struct charge {
    __u64 blocked_ns;
    __u64 blocked_count;
    __u64 runq_ns;
    __u64 runq_count;
    __u64 started_ns;
    __u64 length_ns;    /* with the parts that earlier windows have had */
    __u64 weight;       /* for offcpu and runq */
    __u64 waker_weight; /* for wakeup */
    __u64 waker;
    __u64 kernel_stack;
    __u64 account_key; /* if it was chosen by chance */
    __u32 state;
    __u32 runq;
    __u16 is_of_lock;
    __u16 was_scanned; /* earlier windows have had part of its time, and wait to hear of the waker */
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

static __always_inline struct amount charged(const struct charge *charge, enum event_code event)
{
    if (event == EVENT_RUNQ)
        return with_weight((struct amount){charge->runq, charge->runq_count, charge->runq_ns, .event = event},
                           charge->weight);
    bool is_wakeup = event == EVENT_WAKEUP;
    struct amount blocked = {is_wakeup ? charge->waker : charge->state, charge->blocked_count,
                             charge->blocked_ns, .event = event};
    return with_weight(blocked, is_wakeup ? charge->waker_weight : charge->weight);
}

static __always_inline void add_charged(struct tally *tally, const struct charge *charge,
                                        enum event_code event)
{
    struct amount amount = charged(charge, event);
    if (counts(event) && amount.count)
        add_amount(tally, amount);
}

/* Adds this CPU's charge under the thread and stacks in the scratch's tally. */
SCRATCH_FUNCTION(scratch, int, add_charge, struct scratch *scratch)
{
    const struct charge *charge = cpu_charge();
    if (!scratch || !charge)
        return 0;
    struct tally *tally = &scratch->tally;
    send_turn(tally->key.user_stack, tally->key.kernel_stack);
    add_charged(tally, charge, EVENT_RUNQ);
    if (!charge->blocked_count)
        return 0;
    add_charged(tally, charge, EVENT_OFFCPU);
    add_charged(tally, charge, EVENT_WAKEUP);
    if (counts(EVENT_LOCK) && charge->is_of_lock && charge->weight != WEIGHT_PASSED_OVER) {
        __u64 woken_ns = charge->started_ns + charge->length_ns;
        set_amount(tally, charged(charge, EVENT_LOCK));
        send_ended_lock_wait(scratch, charge->started_ns, woken_ns - charge->blocked_ns, woken_ns);
    }
    __u64 place = wait_place(tally->key.thread.tid, tally->key.user_stack, tally->key.kernel_stack);
    bool listed = may_be_listed(charge->length_ns) && is_among_longest(place, charge->length_ns);
    if (!listed && !(counts(EVENT_WAKEUP) && charge->was_scanned))
        return 0;
    tally->key.event = EVENT_WAKEUP;
    tally->key.basis = BASIS_EXACT;
    tally->key.detail = charge->waker;
    tally->value.count = 1;
    tally->value.time_ns = charge->length_ns;
    tally->value.bytes = 0;
    tally->started_ns = charge->started_ns;
    if (!send_tally(tally, RECORD_WAIT))
        add_atomically(&gauges.unsent_waits, 1);
    else if (listed)
        note_long_wait(place, charge->length_ns);
    return 0;
}

__noinline int lose_charge(__u32 place)
{
    const struct charge *charge = cpu_charge();
    if (!charge)
        return 0;
    send_turn(place == LOST_SKIPPED ? STACK_LOST_RECURSION : STACK_LOST_MAP_BUSY, STACK_NONE);
    lose_amount_at(place, charged(charge, EVENT_OFFCPU));
    lose_amount_at(place, charged(charge, EVENT_WAKEUP));
    lose_amount_at(place, charged(charge, EVENT_RUNQ));
    if (charge->is_of_lock)
        lose_amount_at(place, charged(charge, EVENT_LOCK));
    return 0;
}

/* Runs in the thread that waited, before it is back in user space. */
static __always_inline void settle_pending_charge(struct hook hook, enum stacks stacks)
{
    struct charge *charge = cpu_charge();
    if (!charge || !charge->pending)
        return;
    charge->pending = false;
    /* Left from an earlier slice, and so another thread's. */
    if (charge->started_ns < controls.waits_since_ns)
        return;
    struct scratch *scratch = scratch_acquire(current_task());
    if (!scratch) {
        lose_charge(LOST_NO_SCRATCH);
        return;
    }
    scratch->tally.key.kernel_stack = charge->kernel_stack;
    take_stacks(hook, scratch, stacks);
    struct account *account =
        charge->account_key ? look_up_account(controls.second_accounts_in_use, charge->account_key) : NULL;
    if (account)
        sampler_note_stacks(&account->sampler, hash_stacks(&scratch->tally));
    add_charge(scratch);
    scratch_release(scratch);
}

/* If the kernel skipped on_scheduler_exit, the thread has run on since, and its stack is another. */
static __always_inline void lose_pending_charge(void)
{
    struct charge *charge = cpu_charge();
    if (!charge || !charge->pending)
        return;
    charge->pending = false;
    if (charge->started_ns >= controls.waits_since_ns)
        lose_charge(LOST_SKIPPED);
}

static __always_inline void choose_wait_mode(struct wait *wait, struct task_struct *task)
{
    wait->weight = WEIGHT_SURE;
    if (!counts_any(WAIT_EVENTS) || slice_has_ended() ||
        (!counts(EVENT_RUNQ) && !blocking_counts(wait, settings.min_wait_ns))) {
        wait->mode = WAIT_IGNORED;
    } else if (!wait->is_past_budget) {
        wait->mode = WAIT_HAS_STACK;
    } else if (can_defer(task)) {
        wait->mode = WAIT_SAMPLED;
    } else {
        wait->weight = choose_early(task, BUDGET_WAITS);
        wait->mode = wait->weight == WEIGHT_PASSED_OVER ? WAIT_PASSED_OVER : WAIT_HAS_STACK;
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
    return task->pi_lock.raw_lock.val.counter || task_state(task) == TASK_WAKING;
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
    wait->blocks = !preempted && task_state(task) != 0;
    wait->state = classify_state(state);
    if (follows_locks()) {
        note_leaving_for_locks(now_ns);
        note_silent_release(ctx, task, now_ns);
    }
    choose_wait_mode(wait, task);
    if (state & TASK_DEAD)
        wait->mode = WAIT_IGNORED;
    if (switched.count)
        switched = with_weight(switched, weigh_amount(task, BUDGET_SWITCHES, switched));
    if (wait->mode == WAIT_HAS_STACK || switched.count)
        take_leaving_stacks(ctx, task, wait, switched);
    wait->started_ns = wait->woken_ns = now_ns;
    note_leaving(task, wait);
    if (wait->mode == WAIT_IGNORED && (!keeps_timeline() || state & TASK_DEAD)) {
        wait->mark = PHASE_RUNNING;
        return;
    }
    wait->waker = WAKER_UNKNOWN;
    wait->waker_weight = WEIGHT_UNCHOSEN;
    wait->passed_over_by_scan = false;
    wait->runq = 0;
    wait->ran_ns = TASK_READ(task, se.sum_exec_runtime);
    if (!wait->blocks)
        note_run_queue(wait, task);
    barrier();
    wait->mark = now_ns | (wait->blocks ? PHASE_BLOCKED : PHASE_RUNNABLE);
}

/* The choice for a wait that has ended. Returns a weight. */
static __always_inline __u64 weigh_wait(struct wait *wait, struct task_struct *task, struct charge *charge)
{
    if (charge->length_ns >= controls.kept_wait_ns || charge->runq_ns >= controls.kept_wait_ns) {
        wait->is_past_budget = false;
        return WEIGHT_SURE;
    }
    struct sizes sizes = {{1, [SIZE_TIME] = charge->blocked_ns, [SIZE_RUNQ_TIME] = charge->runq_ns}};
    __u64 weight = settings.has_sched_exit ? WEIGHT_SURE : wait->weight;
    struct account *account =
        find_wait_account(task, BUDGET_WAITS, weight == WEIGHT_SURE ? ROLE_WHOLE : ROLE_ADDS_LATE, wait,
                          charge->blocked_count, charge->runq_count);
    if (!account)
        return WEIGHT_SURE;
    if (weight == WEIGHT_SURE) {
        weight = account_choose(account, BUDGET_WAITS, sizes);
        wait->is_past_budget = !sampler_takes_all(&account->sampler);
        /* Its stack is paid for. But a new thread has none, and a storm of them must not be told of singly.
         */
        if (wait->mode != WAIT_SAMPLED && wait->runq != RUNQ_NEW_THREAD)
            return WEIGHT_SURE;
    } else {
        sampler_note(&account->sampler, sizes);
        if (stands_out(&account->sampler, SIZE_TIME, charge->blocked_ns) ||
            stands_out(&account->sampler, SIZE_RUNQ_TIME, charge->runq_ns))
            return WEIGHT_SURE;
    }
    if (weight == WEIGHT_SURE)
        return weight;
    account_add_alone(account, sizes);
    charge->account_key = weight == WEIGHT_PASSED_OVER ? 0 : account->key;
    return weight;
}

static __always_inline struct account *find_waker_account(struct task_struct *task)
{
    return find_account(task, (struct account_name){BUDGET_WAKERS, ROLE_WHOLE, .event = EVENT_WAKEUP});
}

/* False if no event wants the wait's stack. */
static __always_inline bool weigh_charge(struct wait *wait, struct task_struct *task, struct charge *charge)
{
    charge->weight = weigh_wait(wait, task, charge);
    charge->waker_weight = WEIGHT_PASSED_OVER;
    if (counts(EVENT_WAKEUP) && charge->blocked_count) {
        bool chosen_apart = wait->mode == WAIT_SAMPLED && wait->waker_weight != WEIGHT_UNCHOSEN;
        charge->waker_weight = chosen_apart ? wait->waker_weight : charge->weight;
        struct account *account = charge->waker_weight == WEIGHT_SURE ? NULL : find_waker_account(task);
        if (account)
            account_add_alone(account, (struct sizes){{1, [SIZE_TIME] = charge->blocked_ns}});
        else
            charge->waker_weight = WEIGHT_SURE;
    }
    return charge->weight != WEIGHT_PASSED_OVER || charge->waker_weight != WEIGHT_PASSED_OVER;
}

/* False if the thread was in no wait that counts. */
static __always_inline bool end_wait(struct wait *wait, struct charge *charge, __u64 now_ns)
{
    __u64 mark = exchange_word(&wait->mark, PHASE_RUNNING);
    bool woken_early = wait->woken_early;
    wait->woken_early = false;
    if (mark == PHASE_RUNNING || wait->started_ns < controls.waits_since_ns)
        return false;
    __u64 blocked_ns = exchange_word(&wait->blocked_ns, 0);
    __u64 runq_ns = elapsed_ns(mark & ~PHASE_MASK, now_ns);
    if ((mark & PHASE_MASK) == PHASE_BLOCKED && !woken_early) {
        /* Its waking went unseen. */
        blocked_ns += runq_ns;
        runq_ns = 0;
        wait->woken_ns = now_ns;
    }
    __u64 length_ns = elapsed_ns(wait->started_ns, wait->woken_ns);
    bool blocked = blocking_counts(wait, length_ns);
    bool runnable = counts(EVENT_RUNQ) && elapsed_ns(wait->woken_ns, now_ns) >= settings.min_wait_ns;
    *charge = (struct charge){
        .blocked_ns = blocked ? blocked_ns : 0,
        .blocked_count = blocked,
        .is_of_lock = blocked && awaits_lock(wait),
        .was_scanned = (blocked_ns < length_ns),
        .runq_ns = runnable ? runq_ns : 0,
        .runq_count = runnable,
        .started_ns = wait->started_ns,
        .length_ns = length_ns,
        .waker = wait->waker,
        .state = wait->state,
    };
    return blocked || runnable;
}

/* True if this CPU's charge is to be added under the wait's stack. */
static __always_inline bool close_wait(struct task_struct *task, struct wait *wait, __u64 now_ns)
{
    struct charge *charge = cpu_charge();
    if (!charge)
        return false;
    bool is_counted = end_wait(wait, charge, now_ns) && wait->mode != WAIT_IGNORED;
    bool wants_stack = is_counted && weigh_charge(wait, task, charge);
    end_turn(task, wait, now_ns, wants_stack || !is_counted);
    if (settings.keeps_timeline && !wants_stack)
        send_turn_as_it_is(wait);
    return wants_stack;
}

TASK_FUNCTION(int, close_unseen_wait, struct task_struct *task, __u64 now_ns)
{
    struct thread_state *thread = counts_any(SCHEDULER_EVENTS) ? find_thread(task) : NULL;
    return thread && close_wait(task, &thread->wait, unseen_end_ns(&thread->wait, task, now_ns));
}

/* `unseen` is for a wait that ended earlier, after which the thread has run on. */
static __always_inline void enter_cpu(struct task_struct *task, struct thread_state *thread, __u64 now_ns,
                                      bool unseen)
{
    struct wait *wait = &thread->wait;
    bool wants_stack = unseen ? close_unseen_wait(task, now_ns) : close_wait(task, wait, now_ns);
    struct charge *charge = wants_stack ? cpu_charge() : NULL;
    if (!charge)
        return;
    __u32 mode = wait->mode;
    if (mode == WAIT_PASSED_OVER || (unseen && mode != WAIT_HAS_STACK)) {
        wait->user_stack = mode == WAIT_PASSED_OVER ? STACK_NOT_SAMPLED : STACK_LOST_RECURSION;
        wait->kernel_stack = STACK_NONE;
        mode = WAIT_HAS_STACK;
    }
    charge->runq = runq_detail(wait);
    if (awaits_lock(wait))
        keep_lock_of_charge(task);
    if (mode != WAIT_HAS_STACK && settings.has_sched_exit) {
        charge->pending = true;
        return;
    }
    struct scratch *scratch = scratch_acquire(task);
    if (!scratch) {
        lose_charge(LOST_NO_SCRATCH);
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
        add_charge(scratch);
    }
    scratch_release(scratch);
}

SEC("tp_btf/sched_switch")
int on_switch(__u64 *ctx)
{
    struct task_struct *previous = TRACEPOINT_ARGUMENT(struct task_struct *, 1);
    struct task_struct *next = TRACEPOINT_ARGUMENT(struct task_struct *, 2);
    if (settings.has_sched_exit)
        lose_pending_charge();
    else
        settle_pending_charge(HOOK(switch), USER_STACK_ONLY);
    /* Of processes, only targets have a state. A launched command has its own before it is one. */
    struct thread_state *leaving = settings.scope == SCOPE_PROCESSES ? find_thread(previous) : NULL;
    bool leaves =
        counts_any(SCHEDULER_EVENTS) && ((leaving && leaving->wait.started_ns) || is_target(previous));
    if (leaves && settings.scope != SCOPE_PROCESSES)
        leaving = find_thread(previous);
    struct thread_state *entering = find_thread(next);
    if (entering)
        note_entering_for_locks(next);
    bool enters = entering && entering->wait.mark != PHASE_RUNNING;
    if (!leaves && !enters)
        return 0;
    __u64 now_ns = wait_clock_ns();
    if (leaves && leaving && leaving->wait.mark != PHASE_RUNNING)
        enter_cpu(previous, leaving, now_ns, true);
    if (leaves)
        leave_cpu(ctx, previous, leaving, (bool)ctx[0], state_at_switch(ctx), now_ns);
    if (enters)
        enter_cpu(next, entering, now_ns, false);
    return 0;
}

SEC("raw_tp/sched_exit_tp")
int on_scheduler_exit(__u64 *ctx)
{
    /* If the kernel skipped on_switch, this is the last moment at which the wait still has its stack. */
    struct task_struct *task = current_task();
    struct thread_state *thread = find_thread(task);
    if (thread)
        note_unseen_entering_for_locks(task);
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

/* The waker's stack can only be taken now, so wakeup makes its own choice, by the time blocked. */
static __always_inline bool choose_waker(struct wait *wait, struct task_struct *task, __u64 length_ns)
{
    if (!blocking_counts(wait, length_ns) || wait->mode == WAIT_PASSED_OVER)
        return false;
    bool taken = wait->mode != WAIT_SAMPLED || length_ns >= controls.kept_wait_ns;
    if (!counts(EVENT_WAKEUP))
        return taken && may_be_listed(length_ns) &&
               (wait->mode != WAIT_HAS_STACK ||
                is_among_longest(wait_place(visible_id(task), wait->user_stack, wait->kernel_stack),
                                 length_ns));
    if (!taken)
        wait->waker_weight = account_choose(find_waker_account(task), BUDGET_WAKERS,
                                            (struct sizes){{1, [SIZE_TIME] = length_ns}});
    return taken || wait->waker_weight != WEIGHT_PASSED_OVER;
}

/* Whether the current task merely lent its stack to an interrupt is told in user space, from its kernel
 * frames. */
static __always_inline __u64 take_waker(void *ctx)
{
    struct task_struct *task = current_task();
    struct scratch *scratch = scratch_acquire_unlabelled(task);
    if (!scratch)
        return WAKER_UNKNOWN;
    take_kernel_stack(HOOK(waking), scratch);
    struct waker_record *record = (struct waker_record *)scratch->walk.words;
    if (is_target(task))
        take_user_stack(HOOK(waking), scratch);
    const struct count_key *key = &scratch->tally.key;
    record->waker.user_stack = key->user_stack;
    record->waker.kernel_stack = key->kernel_stack;
    __builtin_memcpy(record->waker.name, key->thread.process_name, TASK_NAME_BYTES);
    __builtin_memcpy(record->thread_name, key->thread.thread_name, TASK_NAME_BYTES);
    /* Only a runtime can have a longer name for it. */
    record->tid = key->user_stack != STACK_NONE && scratch->walk.header.thread_name ? key->thread.tid : 0;
    __u64 id = send_short_record(scratch, RECORD_WAKER, sizeof(*record) / 8);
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
    note_waking_for_locks(task);
    if (may_be_handed_lock(task))
        note_release(ctx, task, wait_clock_ns());
    if ((wait->mark & PHASE_MASK) != PHASE_BLOCKED) {
        wait->woken_early = true;
        return 0;
    }
    __u64 now_ns = wait_clock_ns();
    wait->woken_ns = now_ns;
    note_run_queue(wait, task);
    /* A scan may claim the blocked time while the waker's stack is being taken. */
    wait->waker = WAKER_NOT_YET;
    __u64 mark = exchange_word(&wait->mark, now_ns | PHASE_RUNNABLE);
    wait->blocked_ns = elapsed_ns(mark & ~PHASE_MASK, now_ns);
    note_waking_thread(ctx, task);
    if (awaits_lock(wait))
        note_release(ctx, task, now_ns);
    bool is_wanted = choose_waker(wait, task, elapsed_ns(wait->started_ns, now_ns));
    wait->waker = is_wanted ? take_waker(ctx) : WAKER_UNKNOWN;
    return 0;
}
