/* Tells user space of each thread's turns on a CPU and the waits between them. A long one is always sent. A
 * short one is sent if its stack has been paid for, and is otherwise added to sums that go with the next. So
 * a storm of switches sends no more turns than it takes stacks. */
#pragma once

#include "bpf/events/scheduler/waits.h"
#include "bpf/kernel/interrupts.h"
#include "include/turns.h"

/* Apart from the thread's other state, so that the agent's takes no more room. */
struct lane {
    __u64 entered_ns; /* when the thread last got a CPU; 0 before its first turn */
    __u64 waker_thread;
    struct merged_turns merged;
};

TASK_MAP(thread_lanes, struct lane);

struct turn_record {
    struct record_header header;
    struct turn turn;
};

struct cpu_turns {
    struct turn_record record;
    __u64 awaits_stacks;
    __u64 spent_until_ns; /* when the short turns that were sent will have been earned */
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct cpu_turns);
} cpu_turns SEC(".maps");

/* Above the budget of stacks, so it binds only with --exact, or for waits that no event counts. */
#define SHORT_TURN_COST_NS 500000ULL
#define SHORT_TURN_BURST_NS (10000 * SHORT_TURN_COST_NS)

static __always_inline struct cpu_turns *turns_of_cpu(void)
{
    const __u32 zero = 0;
    return bpf_map_lookup_elem(&cpu_turns, &zero);
}

static __always_inline bool keeps_timeline(void)
{
    return settings.keeps_timeline && counts_any(WAIT_EVENTS);
}

static __always_inline struct lane *find_lane(struct task_struct *task)
{
    return settings.keeps_timeline ? task_map_find(&thread_lanes, task) : NULL;
}

/* Never under the run queue's lock, like get_thread. */
static __always_inline void make_lane(struct task_struct *task)
{
    if (settings.keeps_timeline)
        task_map_get(&thread_lanes, task);
}

static __always_inline void forget_lane(struct task_struct *task)
{
    if (settings.keeps_timeline)
        task_map_forget(&thread_lanes, task);
}

static __always_inline __u64 thread_key(const struct task_struct *task)
{
    return id_from_hash(hash_word(hash_word(RECORD_TURN, TASK_READ(task, pid)), TASK_READ(task, start_time)));
}

/* Half of the ring is always left to stacks and tallies. */
static __always_inline bool ring_has_room(bool is_long)
{
    return bpf_ringbuf_query(&records, BPF_RB_AVAIL_DATA) < settings.timeline_ring_bytes / (is_long ? 1 : 2);
}

/* For a thread that is on a CPU. If hearth did not see it get there, the scheduler knows how long ago that
 * was.
 */
static __always_inline void begin_lane(struct lane *lane, const struct task_struct *task, __u64 now_ns)
{
    if (lane->entered_ns)
        return;
    __u64 ran_ns =
        elapsed_ns(TASK_READ(task, se.prev_sum_exec_runtime), TASK_READ(task, se.sum_exec_runtime));
    __u64 recorded_ns = elapsed_ns(controls.waits_since_ns, now_ns);
    replace_word(&lane->entered_ns, 0, now_ns - (ran_ns < recorded_ns ? ran_ns : recorded_ns));
}

/* The times are put in order, since the end of a wait that went unseen is only reckoned. */
static __always_inline void time_turn(struct turn *turn, const struct lane *lane, __u64 left_ns,
                                      __u64 woken_ns, __u64 now_ns)
{
    turn->entered_ns = lane->entered_ns ? lane->entered_ns : left_ns;
    turn->left_ns = turn->entered_ns + elapsed_ns(turn->entered_ns, left_ns);
    turn->ended_ns = turn->left_ns + elapsed_ns(turn->left_ns, now_ns);
    turn->woken_ns = turn->left_ns + elapsed_ns(turn->left_ns, woken_ns < now_ns ? woken_ns : now_ns);
}

static __always_inline void describe_turn(struct turn_record *record, const struct lane *lane,
                                          struct task_struct *task, const struct wait *wait)
{
    struct turn *turn = &record->turn;
    record->header = (struct record_header){.id = thread_key(task), .kind = RECORD_TURN};
    identify_thread(&turn->thread, task);
    turn->earlier = lane->merged;
    turn->user_stack = turn->kernel_stack = STACK_NONE;
    turn->waker = wait->waker;
    turn->waker_thread = lane->waker_thread;
    turn->state = wait->state;
    turn->runq = runq_detail(wait);
    turn->is_unfinished = false;
}

/* Sends the turn that waits on this CPU, if any. One that finds no room leaves a gap, which user space marks.
 */
__noinline int send_turn(__u64 user_stack, __u64 kernel_stack)
{
    struct cpu_turns *turns = settings.keeps_timeline ? turns_of_cpu() : NULL;
    if (!turns || !turns->awaits_stacks)
        return 0;
    turns->awaits_stacks = false;
    turns->record.header.time_ns = turns->record.turn.ended_ns;
    turns->record.turn.user_stack = user_stack;
    turns->record.turn.kernel_stack = kernel_stack;
    bpf_ringbuf_output(&records, &turns->record, sizeof(turns->record), wake_policy());
    return 0;
}

/* For a wait whose stack no event will take. */
static __always_inline void send_turn_as_it_is(const struct wait *wait)
{
    if (wait->mode == WAIT_HAS_STACK)
        send_turn(wait->user_stack, wait->kernel_stack);
    else
        send_turn(STACK_NONE, STACK_NONE);
}

/* Of the turn that has just been timed on this CPU. */
__noinline int is_worth_sending(__u32 may_be_short)
{
    struct cpu_turns *turns = settings.keeps_timeline ? turns_of_cpu() : NULL;
    if (!turns)
        return false;
    const struct turn *turn = &turns->record.turn;
    __u64 long_ns = controls.kept_wait_ns, now_ns = turn->ended_ns;
    if (turn->left_ns - turn->entered_ns >= long_ns || now_ns - turn->left_ns >= long_ns) {
        if (ring_has_room(true))
            return true;
        add_atomically(&gauges.merged_long_turns, 1);
        return false;
    }
    __u64 owed_ns = elapsed_ns(now_ns, turns->spent_until_ns);
    if (!may_be_short || owed_ns >= SHORT_TURN_BURST_NS || !ring_has_room(false))
        return false;
    turns->spent_until_ns = now_ns + owed_ns + SHORT_TURN_COST_NS;
    return true;
}

static __always_inline void merge_turn(struct merged_turns *merged, const struct turn *turn)
{
    __u64 blocked_ns = turn->woken_ns - turn->left_ns;
    merged->running_ns += turn->left_ns - turn->entered_ns;
    merged->blocked_ns += blocked_ns;
    merged->runnable_ns += turn->ended_ns - turn->woken_ns;
    merged->slices += blocked_ns ? 3 : 2;
}

/* The wait has ended, and send_turn must follow on this CPU. */
static __always_inline void end_turn(struct task_struct *task, const struct wait *wait, __u64 now_ns,
                                     bool may_be_short)
{
    struct lane *lane = keeps_timeline() ? find_lane(task) : NULL;
    struct cpu_turns *turns = lane ? turns_of_cpu() : NULL;
    if (!turns)
        return;
    struct turn *turn = &turns->record.turn;
    time_turn(turn, lane, wait->started_ns, wait->woken_ns, now_ns);
    turns->awaits_stacks = is_worth_sending(may_be_short);
    if (turns->awaits_stacks) {
        describe_turn(&turns->record, lane, task, wait);
        lane->merged = (struct merged_turns){0};
    } else {
        merge_turn(&lane->merged, turn);
    }
    lane->entered_ns = turn->ended_ns;
    lane->waker_thread = THREAD_UNKNOWN;
}

/* Says what a thread has done since its last turn that was sent, and changes nothing. */
static __always_inline void send_last_turn(const struct lane *lane, struct task_struct *task,
                                           const struct wait *wait, bool is_unfinished)
{
    struct turn_record *record = bpf_ringbuf_reserve(&records, sizeof(*record), 0);
    if (!record) {
        add_atomically(&gauges.merged_long_turns, 1);
        return;
    }
    struct turn *turn = &record->turn;
    __u64 phase = wait->mark & PHASE_MASK, now_ns = wait_clock_ns();
    time_turn(turn, lane, phase == PHASE_RUNNING ? now_ns : wait->started_ns,
              phase == PHASE_RUNNABLE ? wait->woken_ns : now_ns, now_ns);
    describe_turn(record, lane, task, wait);
    record->header.time_ns = turn->ended_ns;
    turn->is_unfinished = is_unfinished;
    if (phase != PHASE_RUNNING && wait->mode == WAIT_HAS_STACK) {
        turn->user_stack = wait->user_stack;
        turn->kernel_stack = wait->kernel_stack;
    }
    bpf_ringbuf_submit(record, wake_policy());
}

/* Before the wait that now begins has its mark. */
static __always_inline void note_leaving(struct task_struct *task, const struct wait *wait)
{
    struct lane *lane = keeps_timeline() ? find_lane(task) : NULL;
    if (!lane)
        return;
    begin_lane(lane, task, wait->started_ns);
    /* Any switch of a thread that is exiting may be the last that is seen, since no scan may find it again.
     */
    if (!(TASK_READ(task, flags) & PF_EXITING))
        return;
    if (ring_has_room(true))
        send_last_turn(lane, task, wait, false);
    else
        add_atomically(&gauges.merged_long_turns, 1);
}

/* For each thread that a scan of the sleepers meets, once it has given the thread's wait a stack. */
static __always_inline void note_scanned(struct task_struct *task, const struct wait *wait)
{
    make_lane(task);
    struct lane *lane = find_lane(task);
    if (!lane)
        return;
    if (wait->mark == PHASE_RUNNING && task->on_cpu)
        begin_lane(lane, task, wait_clock_ns());
    if (controls.is_last_scan)
        send_last_turn(lane, task, wait, true);
}

/* The current thread's key. It may be no target, so user space is told its name. */
__noinline __u64 name_waking_thread(void)
{
    if (!settings.keeps_timeline)
        return THREAD_UNKNOWN;
    struct task_struct *task = current_task();
    __u64 key = thread_key(task);
    if (bpf_map_lookup_elem(&sent_ids, &key))
        return key;
    struct {
        struct record_header header;
        struct thread_identity thread;
    } record = {.header = {.id = key, .kind = RECORD_WAKING_THREAD}};
    identify_thread(&record.thread, task);
    return ring_has_room(true) && send_once(&record.header, sizeof(record)) ? key : THREAD_UNKNOWN;
}

static __always_inline void note_waking_thread(const void *ctx, struct task_struct *woken)
{
    struct lane *lane = find_lane(woken);
    if (lane)
        lane->waker_thread =
            !TASK_READ(current_task(), pid) || is_in_interrupt(ctx) ? THREAD_INTERRUPT : name_waking_thread();
}

/* The scratch's tally has the current thread's stacks. */
static __always_inline void send_tick(const struct tally *tally)
{
    if (!keeps_timeline())
        return;
    struct {
        struct record_header header;
        struct timed_sample sample;
    } *record = ring_has_room(true) ? bpf_ringbuf_reserve(&records, sizeof(*record), 0) : NULL;
    if (!record) {
        add_atomically(&gauges.unsent_ticks, 1);
        return;
    }
    record->header = (struct record_header){
        .id = thread_key(current_task()), .time_ns = tally->value.first_ns, .kind = RECORD_TICK};
    record->sample.thread = tally->key.thread;
    record->sample.user_stack = tally->key.user_stack;
    record->sample.kernel_stack = tally->key.kernel_stack;
    bpf_ringbuf_submit(record, wake_policy());
}
