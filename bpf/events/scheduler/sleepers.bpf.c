/* At the start and at the end of each window, finds the threads that are off the CPU and charges them for the
 * time so far. One whose stack was never taken gets IDs for it here, and user space walks it. */
#include "bpf/events/scheduler/locks.h"
#include "bpf/events/scheduler/outside_walk.h"
#include "bpf/events/scheduler/timeline.h"

/* Only the loader reads the iterator, one thread at a time. */
struct sleeper sleeper;

/* A thread that has not been on a CPU since recording, or this slice of it, began. */
static __always_inline void adopt_sleeper(struct wait *wait, struct task_struct *task, __u64 now_ns)
{
    __u64 stale = wait->mark;
    __u32 state = task_state(task);
    bool keeps_stack =
        stale != PHASE_RUNNING && wait->mode == WAIT_HAS_STACK && wait->ran_ns == task->se.sum_exec_runtime;
    wait->blocks = state && state != TASK_WAKING;
    wait->state = classify_state(state);
    wait->ran_ns = task->se.sum_exec_runtime;
    /* A slice is scaled by its whole length, of which the scan can be a good part. */
    if (controls.is_resuming && wait->blocks)
        now_ns = (controls.waits_since_ns + PHASE_MASK) & ~PHASE_MASK;
    wait->started_ns = wait->woken_ns = now_ns;
    wait->blocked_ns = wait->waker = wait->runq = 0;
    wait->woken_early = false;
    wait->weight = WEIGHT_SURE;
    wait->waker_weight = WEIGHT_UNCHOSEN;
    wait->passed_over_by_scan = false;
    if (!keeps_stack)
        wait->mode = wait->is_past_budget && can_defer(task) ? WAIT_SAMPLED : WAIT_DEFERRED;
    if (follows_locks())
        adopt_for_locks(task, wait);
    __u64 mark = now_ns | (wait->blocks ? PHASE_BLOCKED : PHASE_RUNNABLE);
    replace_word(&wait->mark, stale, mark);
    /* If it began to run meanwhile, the switch may have come too early to see the mark. */
    if (task->on_cpu)
        replace_word(&wait->mark, mark, PHASE_RUNNING);
}

/* Takes the time since the mark, unless the thread's state has changed since the mark was read. */
static __always_inline bool claim_wait(struct wait *wait, __u64 mark, __u64 now_ns)
{
    bool blocked = (mark & PHASE_MASK) == PHASE_BLOCKED;
    __u64 since_ns = elapsed_ns(mark & ~PHASE_MASK, now_ns);
    sleeper.started_ns = wait->started_ns;
    sleeper.whole_blocked_ns = elapsed_ns(wait->started_ns, blocked ? now_ns : wait->woken_ns);
    sleeper.waker = blocked ? WAKER_NOT_YET : wait->waker;
    sleeper.state = wait->state;
    sleeper.runq = runq_detail(wait);
    bool blocking = blocking_counts(wait, sleeper.whole_blocked_ns);
    if (!blocking)
        sleeper.whole_blocked_ns = 0;
    /* A wait that is still too short to count keeps its time, for when it has grown. */
    if (blocked ? !blocking : elapsed_ns(wait->woken_ns, now_ns) < settings.min_wait_ns)
        return wait->mark == mark;
    if (!replace_word(&wait->mark, mark, now_ns | (mark & PHASE_MASK)))
        return false;
    if (blocked)
        sleeper.blocked_ns = since_ns;
    else
        sleeper.runq_ns = since_ns;
    if (!blocked && blocking)
        sleeper.blocked_ns = exchange_word(&wait->blocked_ns, 0);
    return true;
}

/* A walk from outside is dear, and a large pool has many sleepers. So a wait is sampled the first time that a
 * scan meets it, and walked for sure if it lasts until the next. Returns a weight. */
static __always_inline __u64 weigh_sleeper(struct wait *wait, struct task_struct *task, __u64 mark,
                                           __u64 now_ns)
{
    if (wait->mode != WAIT_SAMPLED || wait->passed_over_by_scan || (mark & PHASE_MASK) != PHASE_BLOCKED ||
        controls.is_last_scan || counts(EVENT_WAKEUP) ||
        !blocking_counts(wait, elapsed_ns(wait->started_ns, now_ns)))
        return WEIGHT_SURE;
    struct account *account = find_wait_account(task, BUDGET_SLEEPERS, ROLE_WHOLE, wait, true, false);
    struct sizes sizes = {{[SIZE_TIME] = elapsed_ns(mark & ~PHASE_MASK, now_ns)}};
    __u64 weight = account_choose(account, BUDGET_SLEEPERS, sizes);
    if (!account || weight == WEIGHT_SURE)
        return WEIGHT_SURE;
    if (!replace_word(&wait->mark, mark, now_ns | PHASE_BLOCKED))
        return WEIGHT_PASSED_OVER;
    account_add_alone(account, sizes);
    wait->passed_over_by_scan = true;
    return weight;
}

/* At the end of a slice, a wait that is too young for a walk only adds to its process's totals. */
static __always_inline void pass_over_young_wait(struct wait *wait, struct task_struct *task, __u64 mark,
                                                 __u64 now_ns)
{
    sleeper.blocked_ns = sleeper.runq_ns = 0;
    if (!claim_wait(wait, mark, now_ns))
        return;
    struct sizes sizes = {{[SIZE_TIME] = sleeper.blocked_ns, [SIZE_RUNQ_TIME] = sleeper.runq_ns}};
    struct account *account =
        find_wait_account(task, BUDGET_SLEEPERS, ROLE_ADDS_LATE, wait, wait->blocks, true);
    if (account)
        account_add_alone(account, sizes);
    struct account_name of_wakers = {BUDGET_SLEEPERS, ROLE_ADDS_LATE, EVENT_WAKEUP, .detail = 0};
    account = counts(EVENT_WAKEUP) ? find_account(task, of_wakers) : NULL;
    if (account)
        account_add_alone(account, sizes);
}

static __always_inline bool describe_sleeper(struct scratch *scratch, struct task_struct *task,
                                             struct wait *wait)
{
    if (wait->started_ns < controls.waits_since_ns)
        adopt_sleeper(wait, task, wait_clock_ns());
    if (wait->mode == WAIT_IGNORED)
        return false;
    __u64 mark = wait->mark;
    barrier();
    /* Read after the mark, which must never move backwards. */
    __u64 now_ns = wait_clock_ns();
    /* The freezer changes a sleeper's state without waking it. */
    __u32 state = task_state(task);
    if ((mark & PHASE_MASK) == PHASE_BLOCKED && state && state != TASK_WAKING)
        wait->state = classify_state(state);
    bool deferred = wait->mode != WAIT_HAS_STACK;
    if (mark == PHASE_RUNNING)
        return false;
    /* A young wait is likely to end before a walk from outside could. */
    if (deferred && can_defer(task) &&
        (controls.is_resuming || elapsed_ns(wait->started_ns, now_ns) < controls.youngest_walked_ns)) {
        if (slice_has_ended())
            pass_over_young_wait(wait, task, mark, now_ns);
        return false;
    }

    sleeper.weight = weigh_sleeper(wait, task, mark, now_ns);
    if (sleeper.weight == WEIGHT_PASSED_OVER)
        return false;
    bool is_claimed = sleeper.weight != WEIGHT_SURE;
    __u64 claimed_ns = is_claimed ? elapsed_ns(mark & ~PHASE_MASK, now_ns) : 0;
    if (is_claimed)
        mark = now_ns | PHASE_BLOCKED;
    sleeper.tally = scratch->tally;
    sleeper.tally.key.user_stack = wait->user_stack;
    sleeper.tally.key.kernel_stack = wait->kernel_stack;
    sleeper.blocked_ns = sleeper.runq_ns = 0;
    sleeper.needs_walk = false;
    if (deferred) {
        ask_for_walk(&sleeper, scratch, task, now_ns);
        wait->user_stack = sleeper.tally.key.user_stack;
        wait->kernel_stack = sleeper.tally.key.kernel_stack;
        barrier();
        if (wait->mark != mark)
            return false;
        wait->mode = WAIT_HAS_STACK;
    }
    wait->weight = WEIGHT_SURE;
    bool has_time = claim_wait(wait, mark, now_ns);
    sleeper.blocked_ns += claimed_ns;
    /* Once the thread may use the new ID, user space must hear of it whatever became of the time. */
    return has_time || deferred;
}

/* Any earlier and the thread's next switch would charge the wait, with its stack. */
static __always_inline void lose_unseen_wait(struct wait *wait, struct task_struct *task)
{
    __u64 mark = wait->mark;
    if (!controls.is_last_scan || mark == PHASE_RUNNING || wait->mode == WAIT_IGNORED ||
        wait->started_ns < controls.waits_since_ns || task->se.sum_exec_runtime == wait->ran_ns)
        return;
    __u64 time_ns = elapsed_ns(mark & ~PHASE_MASK, unseen_end_ns(wait, task, wait_clock_ns()));
    if (!replace_word(&wait->mark, mark, PHASE_RUNNING))
        return;
    bool blocked = (mark & PHASE_MASK) == PHASE_BLOCKED;
    __u64 blocked_ns = blocked ? time_ns : wait->blocked_ns;
    count_as_lost(EVENT_OFFCPU, LOST_SKIPPED, wait->blocks, blocked_ns, 0);
    count_as_lost(EVENT_WAKEUP, LOST_SKIPPED, wait->blocks, blocked_ns, 0);
    if (awaits_lock(wait))
        count_as_lost(EVENT_LOCK, LOST_SKIPPED, 1, blocked_ns, 0);
    count_as_lost(EVENT_RUNQ, LOST_SKIPPED, 1, blocked ? 0 : time_ns, 0);
}

/* The loader reads half a buffer at a time, so a write always has room. */
SEC("iter/task")
int scan_sleepers(struct bpf_iter__task *ctx)
{
    struct task_struct *task = ctx->task;
    if (!task || task_state(task) & TASK_DEAD || !is_target(task))
        return 0;
    struct thread_state *thread = get_thread(task);
    if (task->on_cpu) {
        note_running_for_locks(task);
        if (thread) {
            note_scanned(task, &thread->wait);
            lose_unseen_wait(&thread->wait, task);
        }
        return 0;
    }
    struct scratch *scratch = thread ? scratch_acquire(task) : NULL;
    /* The time stays with the wait for the next scan, if there is one. */
    if (!scratch) {
        count_as_lost(task_state(task) ? EVENT_OFFCPU : EVENT_RUNQ, LOST_NO_SCRATCH, controls.is_last_scan, 0,
                      0);
        return 0;
    }
    if (describe_sleeper(scratch, task, &thread->wait)) {
        bpf_seq_write(ctx->meta->seq, &sleeper,
                      sleeper.needs_walk ? sizeof(sleeper) : offsetof(struct sleeper, switches));
        if (awaits_lock(&thread->wait))
            send_sleepers_lock_wait(scratch, task, &thread->wait, &sleeper);
    }
    scratch_release(scratch);
    note_scanned(task, &thread->wait);
    return 0;
}

/* Run after user space has copied the sleepers' stacks, to show which have not run since. */
SEC("iter/task")
int recheck_sleepers(struct bpf_iter__task *ctx)
{
    struct task_struct *task = ctx->task;
    if (!task || task->on_cpu || !find_thread(task))
        return 0;
    struct still_asleep thread = {visible_id(task), task->nvcsw + task->nivcsw};
    bpf_seq_write(ctx->meta->seq, &thread, sizeof(thread));
    return 0;
}
