/* lock. No call is probed: a wait is known by the system call that it sleeps in, and a release by its waking
 * a waiter. Releases cut a lock's time into holds. Waits are chosen with the other waits, holds by their own
 * length, and user space joins the two. */
#pragma once

#include "bpf/events/scheduler/activity.h"
#include "bpf/events/scheduler/lock_calls.h"
#include "bpf/kernel/interrupts.h"

/* A thread that times out, and sleeps on the same lock within this much CPU time, has not stopped waiting. */
#define LONGEST_RETRY_NS 500000

struct lock_state {
    struct awaited_lock awaited; /* at its latest sleep */
    __u64 ran_ns;                /* its CPU time then */
    __u64 latest_key;            /* of the lock for which it last waited, before any present sleep */
    struct activity_history history;
};

TASK_MAP(lock_states, struct lock_state);

struct contended_lock {
    __u64 released_ns;
    __u64 first_asleep_ns; /* of the first waiter since, unless that has given up */
    __u64 owner;           /* as the latest waiter since has sighted it */
};

/* By key. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 1); /* set by the loader */
    __type(key, __u64);
    __type(value, struct contended_lock);
} contended_locks SEC(".maps");

/* What a CPU's programs hand to the functions that send it. */
struct lock_notes {
    struct awaited_lock of_charge;
    struct hold_span hold;
    __u64 moved_key; /* of the hold's lock, if a collector has moved it since its waiter fell asleep */
    __u32 charge_namespace;
    __u32 holder_last_waited_for_it;
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct lock_notes);
} lock_notes SEC(".maps");

static __always_inline struct lock_notes *cpu_lock_notes(void)
{
    const __u32 zero = 0;
    return bpf_map_lookup_elem(&lock_notes, &zero);
}

static __always_inline struct lock_state *find_lock_state(struct task_struct *task)
{
    return follows_locks() ? task_map_find(&lock_states, task) : NULL;
}

static __always_inline void make_lock_state(struct task_struct *task)
{
    if (follows_locks())
        task_map_get(&lock_states, task);
}

static __always_inline void forget_lock_state(struct task_struct *task)
{
    if (follows_locks())
        task_map_forget(&lock_states, task);
}

static __always_inline __u64 key_of_lock(const struct awaited_lock *lock)
{
    return lock->space + lock->sighting.address;
}

/* The inode of the task's own PID namespace, and its number there. */
__noinline __u64 own_owner_key(__u64 address)
{
    const struct pid *pid = (const void *)address;
    const struct upid *number =
        (const void *)((const char *)pid + bpf_core_field_offset(struct pid, numbers) +
                       (__u64)BPF_CORE_READ(pid, level) * bpf_core_type_size(struct upid));
    return owner_key(BPF_CORE_READ(number, ns, ns.inum), BPF_CORE_READ(number, nr));
}

static __always_inline __u32 own_pid_namespace(const struct task_struct *task)
{
    return own_owner_key((__u64)BPF_CORE_READ(task, thread_pid)) >> 32;
}

static __always_inline struct contended_lock *get_contended_lock(__u64 key)
{
    struct contended_lock *lock = bpf_map_lookup_elem(&contended_locks, &key);
    if (lock)
        return lock;
    add_to_hash(&contended_locks, &key, &(struct contended_lock){0});
    return bpf_map_lookup_elem(&contended_locks, &key);
}

/* Of the futexes that only frames can judge, those with other values are mostly channels and semaphores. */
static __always_inline enum thread_activity
activity_of_sleep(struct task_struct *task, const struct wait *wait, const struct awaited_lock *lock)
{
    if (!wait->blocks)
        return ACTIVITY_RUNNABLE;
    __u32 kind = lock->sighting.kind;
    if (kind == LOCK_POSSIBLE ? lock->futex.value != ~0U : kind != LOCK_NONE && kind != LOCK_UNREAD)
        return ACTIVITY_LOCK;
    return waits_for_disk(task, wait) ? ACTIVITY_DISK : ACTIVITY_ASLEEP;
}

static __always_inline void note_lock_sleep(struct lock_state *state, struct task_struct *task, __u64 now_ns)
{
    struct awaited_lock *lock = &state->awaited;
    __u64 ran_ns = TASK_READ(task, se.sum_exec_runtime), earlier_key = key_of_lock(lock);
    bool may_retry = !lock->was_released && ran_ns - state->ran_ns < LONGEST_RETRY_NS &&
                     lock->first_asleep_ns >= controls.waits_since_ns;
    __u64 earlier_name = lock->was_released ? 0 : lock->sighting.name;
    __u16 earlier_variety = lock->sighting.variety;
    find_awaited_lock(task, true, lock);
    /* A monitor's waiter wakes now and then, also while a collector moves the object that names it. */
    if (earlier_name && !lock->sighting.name && key_of_lock(lock) == earlier_key) {
        lock->sighting.name = earlier_name;
        lock->sighting.variety = earlier_variety;
    }
    state->ran_ns = ran_ns;
    if (!may_retry || key_of_lock(lock) != earlier_key)
        lock->first_asleep_ns = now_ns;
    struct contended_lock *contended = lock->sighting.kind ? get_contended_lock(key_of_lock(lock)) : NULL;
    if (!contended)
        return;
    contended->owner = lock->sighting.owner;
    /* While the first waiter was between two timed sleeps, a later one may have taken its place. */
    if (contended->first_asleep_ns < controls.waits_since_ns ||
        contended->first_asleep_ns > lock->first_asleep_ns)
        contended->first_asleep_ns = lock->first_asleep_ns;
}

/* The current task is leaving its CPU, and its wait says in which state. */
__noinline int note_leaving_for_locks(__u64 now_ns)
{
    struct task_struct *task = current_task();
    struct thread_state *thread = follows_locks() ? find_thread(task) : NULL;
    if (!thread)
        return 0;
    struct wait *wait = &thread->wait;
    struct lock_state *state = find_lock_state(task);
    bool sleeps = wait->blocks && wait->state == WAIT_INTERRUPTIBLE;
    wait->lock = AWAITS_NO_LOCK;
    if (!state) {
        bool may_be_lost = sleeps && system_call_number(task_registers(task)) == FUTEX_SYSTEM_CALL;
        return count_as_lost(EVENT_LOCK, LOST_NO_SCRATCH, may_be_lost, 0, 0);
    }
    if (sleeps)
        note_lock_sleep(state, task, now_ns);
    else
        state->awaited.sighting.kind = LOCK_NONE;
    if (state->awaited.sighting.kind != LOCK_NONE)
        wait->lock = AWAITS_LOCK;
    state->history.activity = ACTIVITY_RUNNING;
    return change_activity(&state->history, activity_of_sleep(task, wait, &state->awaited), now_ns);
}

/* For a thread that has not been on a CPU since recording, or this slice of it, began. */
static __noinline int adopt_for_locks(struct task_struct *task, struct wait *wait)
{
    struct lock_state *state = find_lock_state(task);
    wait->lock = AWAITS_NO_LOCK;
    if (!state)
        return 0;
    state->awaited.sighting.kind = LOCK_NONE;
    if (wait->blocks && wait->state == WAIT_INTERRUPTIBLE)
        find_awaited_lock(task, false, &state->awaited);
    state->awaited.first_asleep_ns = wait->started_ns;
    __u32 kind = state->awaited.sighting.kind;
    wait->lock = kind == LOCK_UNREAD ? AWAITS_UNREAD_FUTEX : kind ? AWAITS_LOCK : AWAITS_NO_LOCK;
    /* No account may count it, so it is never left to chance. */
    if (kind == LOCK_UNREAD && wait->mode == WAIT_SAMPLED)
        wait->mode = WAIT_DEFERRED;
    if (!counts(EVENT_RUNQ) && !blocking_counts(wait, settings.min_wait_ns))
        wait->mode = WAIT_IGNORED;
    if (state->history.since_ns < controls.waits_since_ns)
        change_activity(&state->history, activity_of_sleep(task, wait, &state->awaited), wait->started_ns);
    return 0;
}

static __always_inline void note_running_for_locks(struct task_struct *task)
{
    struct lock_state *state = find_lock_state(task);
    if (state && state->history.since_ns < controls.waits_since_ns)
        change_activity(&state->history, ACTIVITY_RUNNING, wait_clock_ns());
}

/* For a waiter that is back on a CPU with no release seen: it has timed out, or was woken as it left. */
__noinline int note_giving_up(__u64 key, __u64 first_asleep_ns)
{
    struct contended_lock *lock = bpf_map_lookup_elem(&contended_locks, &key);
    if (lock && lock->first_asleep_ns == first_asleep_ns)
        lock->first_asleep_ns = 0;
    return 0;
}

static __always_inline void note_entering_for_locks(struct task_struct *task)
{
    struct lock_state *state = find_lock_state(task);
    if (!state)
        return;
    change_activity(&state->history, ACTIVITY_RUNNING, bpf_ktime_get_ns());
    if (state->awaited.sighting.kind == LOCK_NONE)
        return;
    state->latest_key = key_of_lock(&state->awaited);
    if (!state->awaited.was_released)
        note_giving_up(state->latest_key, state->awaited.first_asleep_ns);
}

/* The task is running. If the kernel skipped its waking and its switch, its sleep would count as that too. */
static __always_inline void note_unseen_entering_for_locks(struct task_struct *task)
{
    const struct lock_state *state = find_lock_state(task);
    if (state && state->history.activity != ACTIVITY_RUNNING)
        note_entering_for_locks(task);
}

static __always_inline void note_waking_for_locks(struct task_struct *task)
{
    struct lock_state *state = find_lock_state(task);
    if (state && state->history.activity > ACTIVITY_RUNNABLE)
        change_activity(&state->history, ACTIVITY_RUNNABLE, bpf_ktime_get_ns());
}

/* Keeps the lock with this CPU's charge, which may be added only after the thread has run for a moment. */
static __noinline int keep_lock_of_charge(struct task_struct *task)
{
    const struct lock_state *state = find_lock_state(task);
    struct lock_notes *notes = cpu_lock_notes();
    if (!state || !notes)
        return 0;
    notes->of_charge = state->awaited;
    notes->charge_namespace = own_pid_namespace(task);
    return 0;
}

static __always_inline struct lock_wait_record *lock_wait_in(struct scratch *scratch)
{
    _Static_assert(sizeof(struct lock_wait_record) <= sizeof(scratch->walk.words), "it is written there");
    return (struct lock_wait_record *)scratch->walk.words;
}

SCRATCH_FUNCTION(scratch, int, write_locked_path, struct scratch *scratch)
{
    if (!scratch)
        return 0;
    struct lock_wait_record *record = lock_wait_in(scratch);
    struct path_cursor at = path_of_file(record->lock.sighting.name);
    record->path_is_whole = false;
    /* A step that leaves a mount has an empty name. */
    for (__u32 step = 0; step < LOCK_PATH_NAMES && !record->path_is_whole; step++) {
        const unsigned char *name;
        record->path_is_whole = !path_step(&at, &name);
        bpf_probe_read_kernel_str(record->path[step], LOCK_PATH_NAME_BYTES, name);
        record->path_depth = step + 1;
    }
    return 0;
}

/* Sends the scratch's record, whose tally has its amount. */
SCRATCH_FUNCTION(scratch, int, send_lock_wait, struct scratch *scratch)
{
    if (!scratch)
        return 0;
    const struct lock_wait_record *record = lock_wait_in(scratch);
    struct record_header *header = &scratch->walk.header;
    fill_header(header, &record->tally, RECORD_LOCK_WAIT, 0);
    __u64 size = offsetof(struct lock_wait_record, path_is_whole);
    if (record->lock.sighting.kind == LOCK_FILE) {
        write_locked_path(scratch);
        size = sizeof(*record);
    }
    const struct tally *tally = &record->tally;
    if (bpf_ringbuf_output(&records, header, sizeof(*header) + size, wake_policy()) == 0)
        return 0;
    /* Most of those are no locks, so their time must not count as one's. */
    if (record->lock.sighting.kind == LOCK_UNREAD)
        return count_as_unmeasured(EVENT_LOCK, LOST_NO_ROOM, 1);
    lose_amount_at(LOST_NO_ROOM, (struct amount){0, tally->value.count, tally->value.time_ns, 0, EVENT_LOCK,
                                                 tally->key.basis});
    return 0;
}

/* The scratch's tally has the thread, the stacks and the amount of this CPU's charge. */
SCRATCH_FUNCTION(scratch, int, send_ended_lock_wait, struct scratch *scratch, __u64 started_ns, __u64 from_ns,
                 __u64 to_ns)
{
    const struct lock_notes *notes = follows_locks() ? cpu_lock_notes() : NULL;
    if (!scratch || !notes)
        return 0;
    struct lock_wait_record *record = lock_wait_in(scratch);
    record->tally = scratch->tally;
    record->tally.started_ns = started_ns;
    record->lock = notes->of_charge;
    record->from_ns = from_ns;
    record->to_ns = to_ns;
    record->switches = record->is_waiting = 0;
    record->pid_namespace = notes->charge_namespace;
    return send_lock_wait(scratch);
}

/* For a thread that the scan of sleepers has just charged. */
static __noinline int send_sleepers_lock_wait(struct scratch *scratch, struct task_struct *task,
                                              const struct wait *wait, const struct sleeper *sleeper)
{
    const struct lock_state *state = find_lock_state(task);
    if (!state || !sleeper->whole_blocked_ns)
        return 0;
    struct lock_wait_record *record = lock_wait_in(scratch);
    record->lock = state->awaited;
    /* If it has run since, what it waits for now is another matter. */
    if (record->lock.sighting.kind == LOCK_NONE || wait->started_ns != sleeper->started_ns)
        return 0;
    record->tally = sleeper->tally;
    record->tally.started_ns = sleeper->started_ns;
    struct amount amount = {0, controls.is_last_scan, sleeper->blocked_ns, .event = EVENT_LOCK};
    set_amount(&record->tally, with_weight(amount, sleeper->weight));
    record->to_ns = sleeper->started_ns + sleeper->whole_blocked_ns;
    record->from_ns = record->to_ns - sleeper->blocked_ns;
    record->is_waiting = sleeper->waker == WAKER_NOT_YET;
    record->switches = task->nvcsw + task->nivcsw;
    record->pid_namespace = own_pid_namespace(task);
    if (record->lock.sighting.kind == LOCK_FILE) {
        record->lock.sighting.owner_tid =
            record->is_waiting ? find_file_owner(task, &record->lock.sighting) : 0;
        record->pid_namespace = 0;
    }
    return send_lock_wait(scratch);
}

/* Ends the hold of the lock with that key, and leaves its span in this CPU's notes. */
__noinline int cut_hold(__u64 key, __u64 first_asleep_ns, __u64 now_ns)
{
    struct lock_notes *notes = cpu_lock_notes();
    struct contended_lock *lock = get_contended_lock(key);
    if (!notes)
        return 0;
    __u64 previous_ns = 0, start_ns = first_asleep_ns;
    if (lock) {
        previous_ns = lock->released_ns;
        if (lock->first_asleep_ns >= controls.waits_since_ns && lock->first_asleep_ns < start_ns)
            start_ns = lock->first_asleep_ns;
        *lock = (struct contended_lock){.released_ns = now_ns};
    }
    notes->hold = (struct hold_span){key, previous_ns, start_ns > previous_ns ? start_ns : previous_ns,
                                     .end_ns = now_ns};
    return 0;
}

__noinline __u64 latest_sighted_owner(__u64 key)
{
    const struct contended_lock *lock = bpf_map_lookup_elem(&contended_locks, &key);
    return lock ? lock->owner : 0;
}

/* The task is being woken. True if that is a release, whose hold is then in this CPU's notes. */
static __noinline int find_release(struct task_struct *task, bool by_interrupt, __u64 now_ns)
{
    struct lock_state *state = find_lock_state(task);
    struct lock_notes *notes = cpu_lock_notes();
    if (!state || !notes)
        return false;
    struct awaited_lock *lock = &state->awaited;
    __u64 process = identify_process(task);
    bool is_release = !by_interrupt && is_releasing(lock->futex.address, process);
    if (is_release && lock->sighting.kind == LOCK_UNREAD) {
        if (identify_process(current_task()) == process)
            read_futex_lock(task, lock);
        else
            lock->sighting.address = lock->futex.address;
        if (lock->sighting.kind == LOCK_NONE) {
            lock->sighting.kind = LOCK_UNREAD;
            return false;
        }
    }
    struct lock_sighting renewed = lock->sighting;
    if (is_java_object(renewed.variety))
        renewed.owner = latest_sighted_owner(key_of_lock(lock));
    bool is_runtimes = renewed.kind == LOCK_OF_RUNTIME || renewed.aside == ASIDE_NEEDS_NEXT;
    if (!is_release || (is_runtimes && !runtime_confirm_release(task, &renewed)))
        return false;
    lock->was_released = true;
    notes->moved_key = lock->space + renewed.address;
    const struct lock_state *holder = find_lock_state(current_task());
    notes->holder_last_waited_for_it = holder && holder->latest_key == key_of_lock(lock);
    cut_hold(key_of_lock(lock), lock->first_asleep_ns, now_ns);
    return true;
}

/* By the hold's length. False if it is passed over. */
static __noinline int choose_hold(struct task_struct *waiter)
{
    struct lock_notes *notes = cpu_lock_notes();
    if (!notes)
        return false;
    __u64 length_ns = elapsed_ns(notes->hold.start_ns, notes->hold.end_ns);
    struct account *account =
        length_ns >= controls.kept_wait_ns
            ? NULL
            : find_account(waiter, (struct account_name){BUDGET_HOLDS, .role = ROLE_CHOOSES_EARLY});
    notes->hold.weight = account_choose(account, BUDGET_HOLDS, (struct sizes){{1, [SIZE_TIME] = length_ns}});
    return notes->hold.weight != WEIGHT_PASSED_OVER;
}

/* Begins the scratch's record, for the thread and stack in its tally. */
static __always_inline struct hold_record *describe_holder(struct scratch *scratch, struct task_struct *task)
{
    _Static_assert(sizeof(struct hold_record) <= sizeof(scratch->walk.words), "it is written there");
    struct hold_record *record = (struct hold_record *)scratch->walk.words;
    record->holder = scratch->tally;
    record->is_target = is_target(task);
    const struct lock_state *state = record->is_target ? find_lock_state(task) : NULL;
    record->has_history = state && state->history.since_ns >= controls.waits_since_ns;
    if (state)
        bpf_probe_read_kernel(&record->history, sizeof(record->history), &state->history);
    return record;
}

/* Without its record, a hold is like one that was passed over. */
static __always_inline void send_holder(struct scratch *scratch, enum record_kind kind)
{
    struct record_header *header = &scratch->walk.header;
    fill_header(header, &scratch->tally, kind, 0);
    bpf_ringbuf_output(&records, header, sizeof(*header) + sizeof(struct hold_record), wake_policy());
}

SCRATCH_FUNCTION(scratch, int, send_hold, struct scratch *scratch)
{
    const struct lock_notes *notes = follows_locks() ? cpu_lock_notes() : NULL;
    if (!scratch || !notes)
        return 0;
    struct hold_record *record = describe_holder(scratch, current_task());
    record->history.activity = ACTIVITY_RUNNING;
    record->history.last_waited_for_it = (__u16)notes->holder_last_waited_for_it;
    record->span = notes->hold;
    send_holder(scratch, RECORD_HOLD);
    if (notes->moved_key == record->span.key)
        return 0;
    /* Those that came after the move know the lock by its new address. */
    __u64 weight = record->span.weight;
    cut_hold(notes->moved_key, record->span.start_ns, record->span.end_ns);
    record->span = notes->hold;
    record->span.weight = weight;
    send_holder(scratch, RECORD_HOLD);
    return 0;
}

/* The task waits for a lock, and is being woken. A release after the end of recording still tells whose the
 * last hold was. */
static __always_inline void note_release(void *ctx, struct task_struct *task, __u64 now_ns)
{
    __u64 end_ns = slice_has_ended() ? bpf_ktime_get_ns() : now_ns;
    if (!find_release(task, is_in_interrupt(ctx), end_ns) || !choose_hold(task))
        return;
    struct task_struct *holder = current_task();
    struct scratch *scratch = scratch_acquire_unlabelled(holder);
    if (!scratch)
        return;
    if (is_target(holder))
        take_user_stack(HOOK(waking), scratch);
    send_hold(scratch);
    scratch_release(scratch);
}

/* A collector may have moved the lock while the task waited for its condition. */
static __noinline int renew_conditions_lock(struct task_struct *task, struct awaited_lock *lock)
{
    struct lock_sighting now;
    if (is_java_object(lock->sighting.variety) && identify_process(current_task()) == lock->space &&
        runtime_find_lock(task, &lock->futex, &now) && now.aside == ASIDE_NEEDS_NEXT)
        lock->sighting.address = now.address;
    return 0;
}

/* A thread that has been notified is woken in the place of the lock's waiters. True if the task may be such a
 * one, and others have begun to wait; its state is then ready for note_release. */
static __always_inline bool may_be_handed_lock(struct task_struct *task)
{
    struct lock_state *state = find_lock_state(task);
    if (!state || state->awaited.sighting.aside != ASIDE_NEEDS_NEXT)
        return false;
    state->awaited.space = identify_process(task);
    renew_conditions_lock(task, &state->awaited);
    __u64 key = key_of_lock(&state->awaited);
    const struct contended_lock *lock = bpf_map_lookup_elem(&contended_locks, &key);
    if (!lock || lock->first_asleep_ns < controls.waits_since_ns)
        return false;
    state->awaited.first_asleep_ns = lock->first_asleep_ns;
    return true;
}

/* True if the current task, which is going to sleep, has ended a long hold without waking anyone. That is
 * then in this CPU's notes. */
__noinline int find_silent_release(__u64 now_ns)
{
    struct task_struct *task = current_task();
    struct lock_state *state = find_lock_state(task);
    struct lock_notes *notes = cpu_lock_notes();
    if (!state || !notes || state->awaited.sighting.aside != ASIDE_HAS_RELEASED)
        return false;
    state->awaited.sighting.aside = ASIDE_NONE;
    __u64 key = identify_process(task) + state->awaited.sighting.address;
    const struct contended_lock *lock = bpf_map_lookup_elem(&contended_locks, &key);
    if (!lock || lock->first_asleep_ns < controls.waits_since_ns ||
        elapsed_ns(lock->released_ns > lock->first_asleep_ns ? lock->released_ns : lock->first_asleep_ns,
                   now_ns) < controls.kept_wait_ns)
        return false;
    cut_hold(key, now_ns, now_ns);
    notes->moved_key = key;
    notes->holder_last_waited_for_it = state->latest_key == key;
    notes->hold.weight = WEIGHT_SURE;
    return true;
}

static __always_inline void note_silent_release(void *ctx, struct task_struct *task, __u64 now_ns)
{
    struct scratch *scratch = find_silent_release(now_ns) ? scratch_acquire_unlabelled(task) : NULL;
    if (!scratch)
        return;
    take_user_stack(HOOK(switch), scratch);
    send_hold(scratch);
    scratch_release(scratch);
}
