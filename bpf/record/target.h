/* Which tasks are profiled, and who they are. */
#pragma once

#include "bpf/kernel/pid_numbers.h"
#include "bpf/settings.h"
#include "bpf/unwind/state.h"

#define MAX_CGROUP_DEPTH 32

struct target_process {
    __u64 start_time;    /* tells it from a later process with the same PID */
    __u64 first_exec_id; /* a launched command counts once it has left hearth's own program */
    __u64 exited;
};

/* By the kernel's own PID. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1); /* set by the loader */
    __type(key, __u32);
    __type(value, struct target_process);
} targets SEC(".maps");

/* Set, and never cleared, at each target's PID modulo the size. Most other processes are told apart by this
 * one load, with no call, which matters in programs that run for every task of the machine. */
#define PID_FILTER_SIZE 16384
bool ever_targets[PID_FILTER_SIZE];

static __always_inline bool may_be_target(const struct task_struct *task)
{
    return TASK_READ(task, pid) && (settings.scope != SCOPE_PROCESSES ||
                                    ever_targets[(__u32)TASK_READ(task, tgid) % PID_FILTER_SIZE]);
}

/* The struct cgroup is passed as a number because a global function cannot take a kernel pointer. */
__noinline int cgroup_is_within_target(__u64 address)
{
    const struct cgroup *cgroup = (const void *)address;
    for (__u32 depth = 0; cgroup && depth < MAX_CGROUP_DEPTH; depth++) {
        if (BPF_CORE_READ(cgroup, kn, id) == settings.cgroup_id)
            return true;
        cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
    }
    return false;
}

/* A cgroup never moves and its ID is never used again, so each is judged once: its ID, and then the answer.
 */
#define JUDGED_CGROUPS 256
__u64 judged_cgroups[JUDGED_CGROUPS];

static __always_inline bool in_target_unified_cgroup(struct task_struct *task)
{
    const struct cgroup *own = TASK_READ(TASK_READ(task, cgroups), dfl_cgrp);
    __u64 id = TASK_READ(TASK_READ(own, kn), id);
    __u64 judged = judged_cgroups[id % JUDGED_CGROUPS];
    if (judged >> 1 == id)
        return judged & 1;
    /* The task may have moved since. */
    const struct cgroup *cgroup = BPF_CORE_READ(task, cgroups, dfl_cgrp);
    bool is_within = cgroup_is_within_target((__u64)cgroup);
    id = BPF_CORE_READ(cgroup, kn, id);
    judged_cgroups[id % JUDGED_CGROUPS] = id << 1 | is_within;
    return is_within;
}

/* Differs between sets of cgroups that exist at the same time. A helper's read would cost as much as finding
 * an account. */
static __always_inline __u64 own_cgroup_mark(struct task_struct *task)
{
    return task_pointer_as_number(TASK_READ(task, cgroups));
}

static __always_inline bool in_target_cgroup(struct task_struct *task)
{
    if (settings.cgroup_subsystem == CGROUP_UNIFIED)
        return in_target_unified_cgroup(task);
    const struct css_set *set = BPF_CORE_READ(task, cgroups);
    const struct cgroup_subsys_state *state = NULL;
    bpf_probe_read_kernel(&state, sizeof(state),
                          (const char *)set + bpf_core_field_offset(struct css_set, subsys) +
                              8L * settings.cgroup_subsystem);
    return cgroup_is_within_target((__u64)BPF_CORE_READ(state, cgroup));
}

static __always_inline struct target_process *find_target_process(struct task_struct *task)
{
    __u32 pid = TASK_READ(task, tgid);
    struct target_process *process = bpf_map_lookup_elem(&targets, &pid);
    return process && process->start_time == TASK_READ(TASK_READ(task, group_leader), start_time) ? process
                                                                                                  : NULL;
}

static __always_inline bool is_target(struct task_struct *task)
{
    if (!may_be_target(task))
        return false;
    if (settings.scope == SCOPE_MACHINE)
        return true;
    if (settings.scope == SCOPE_CGROUP)
        return in_target_cgroup(task);
    const struct target_process *process = find_target_process(task);
    return process && TASK_READ(task, self_exec_id) >= process->first_exec_id;
}

/* The number that a struct pid has in hearth's namespace, or 0. */
__noinline __u32 number_in_our_namespace(__u64 address)
{
    return number_in_namespace((const void *)address, settings.pid_namespace);
}

static __always_inline __u32 visible_id(const struct task_struct *task)
{
    return settings.pid_namespace ? number_in_our_namespace((__u64)BPF_CORE_READ(task, thread_pid))
                                  : (__u32)TASK_READ(task, pid);
}

/* The top bit of the word's first zero byte, and perhaps of later ones; 0 if it has none. */
static __always_inline __u64 find_zero_byte(__u64 word)
{
    return (word - 0x0101010101010101) & ~word & 0x8080808080808080;
}

/* Older kernels leave the bytes after a name's end as they were, so those are cleared. A helper would cost
 * several times as much, and a branch would double the verifier's paths. */
static __always_inline void copy_task_name(char name[TASK_NAME_BYTES], const struct task_struct *task)
{
    _Static_assert(TASK_NAME_BYTES == 16, "two words, of which the last byte is always zero");
    __u64 from[2];
    read_task_name(task, from);
    __u64 *to = __builtin_assume_aligned(name, 8);
    __u64 head = from[0], tail = from[1] << 8 >> 8;
    __u64 head_end = find_zero_byte(head), tail_end = find_zero_byte(tail);
    __u64 has_tail = (~head_end & (head_end - 1)) >> 63;
    OPAQUE(has_tail);
    to[0] = head & (head_end ^ (head_end - 1));
    to[1] = (tail & (tail_end ^ (tail_end - 1))) * has_tail;
}

static __always_inline __u64 identify_process(struct task_struct *task)
{
    return hash_word(hash_word(TASK_READ(task, tgid), TASK_READ(TASK_READ(task, group_leader), start_time)),
                     TASK_READ(task, self_exec_id));
}

static __always_inline void identify_thread(struct thread_identity *identity, struct task_struct *task)
{
    const struct task_struct *leader = TASK_READ(task, group_leader);
    identity->process = identify_process(task);
    identity->pid = settings.pid_namespace ? visible_id(leader) : (__u32)TASK_READ(task, tgid);
    identity->tid = visible_id(task);
    copy_task_name(identity->process_name, leader);
    copy_task_name(identity->thread_name, task);
}
