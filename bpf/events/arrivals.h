/* Counts accepts with no program on the ends of system calls. No tracepoint fires in `accept`, so a
 * connection is noted as it arrives, and counted when a task first reads, writes or closes it. */
#pragma once

#include "bpf/record/accounts.h"

/* When each arrived, by the address of its struct sock. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 1); /* set by the loader */
    __type(key, __u64);
    __type(value, __u64);
} arrivals SEC(".maps");

static __always_inline void note_arrival(__u64 socket)
{
    __u64 now_ns = bpf_ktime_get_ns();
    if (counts(EVENT_TCP_ACCEPT) && bpf_map_update_elem(&arrivals, &socket, &now_ns, BPF_ANY))
        count_as_unmeasured(EVENT_TCP_ACCEPT, LOST_NO_ROOM, 1);
}

/* False if it was not noted, or another task has just been first. */
static __always_inline bool forget_arrival(__u64 socket)
{
    return !bpf_map_delete_elem(&arrivals, &socket);
}

static __always_inline void add_accept(struct task_struct *task)
{
    if (TASK_READ(task, flags) & PF_KTHREAD || !is_target(task))
        return;
    struct account *account =
        find_account(task, (struct account_name){BUDGET_ACCEPTS, ROLE_ADDS_LATE, .event = EVENT_TCP_ACCEPT});
    if (account)
        account_add(account, (struct sizes){{[SIZE_COUNT] = 1}});
    else
        count_as_lost(EVENT_TCP_ACCEPT, LOST_NO_ROOM, 1, 0, 0);
}

/* A process that is younger than the connection was forked to serve it, by the one that accepted it. */
__noinline int add_accept_since(__u64 arrived_ns)
{
    struct task_struct *task = current_task();
    if (TASK_READ(TASK_READ(task, group_leader), start_time) > arrived_ns)
        add_accept(TASK_READ(task, real_parent));
    else
        add_accept(task);
    return 0;
}

static __always_inline void count_first_use(__u64 socket)
{
    const __u64 *arrival = settings.spares_system_calls ? bpf_map_lookup_elem(&arrivals, &socket) : NULL;
    if (!arrival)
        return;
    __u64 arrived_ns = *arrival;
    if (forget_arrival(socket))
        add_accept_since(arrived_ns);
}
