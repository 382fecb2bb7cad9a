/* The programs of probes that an event source places in the target's processes. Its find_sites says where. */
#pragma once

#include "bpf/kernel/calls.h"
#include "bpf/kernel/cookies.h"
#include "bpf/record/accounts.h"
#include "include/placed_probe.h"

/* By enum trap_kind. */
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, TRAP_KINDS);
    __type(key, __u32);
    __type(value, __u64);
} placed_hits SEC(".maps");

/* False for a hit that is not to be counted. */
static __always_inline bool begin_hit(struct task_struct *task, union probe_cookie cookie)
{
    if (probes_fire_in_others() && visible_id(TASK_READ(task, group_leader)) != cookie.pid)
        return false;
    __u32 trap = cookie.trap;
    __u64 *hits = bpf_map_lookup_elem(&placed_hits, &trap);
    /* Probes are only in targets, but one may have left its cgroup. */
    if (!hits || (settings.scope == SCOPE_CGROUP && !is_target(task)))
        return false;
    ++*hits;
    return true;
}

/* Begins the program of a probe on any instruction. The body that follows runs in targets only. It has `ctx`,
 * `task` and the site's `value`, and takes stacks with HOOK(placed). */
#define PLACED_PROBE(name)                                                                                   \
    static __always_inline void name##_body(struct pt_regs *ctx, struct task_struct *task, __u32 value);     \
    SEC(PLACED_SECTION) int name(struct pt_regs *ctx)                                                        \
    {                                                                                                        \
        union probe_cookie cookie = {.word = uprobe_cookie(ctx)};                                            \
        struct task_struct *task = current_task();                                                           \
        if (begin_hit(task, cookie))                                                                         \
            name##_body(ctx, task, cookie.value);                                                            \
        return 0;                                                                                            \
    }                                                                                                        \
    static __always_inline void name##_body(struct pt_regs *ctx, struct task_struct *task, __u32 value)

/* The program of a probe on a function's entry and return, which takes stacks with HOOK(paired).
 * `on_entry(ctx, task, value)` says whether it needs the return, and `on_return(ctx, task)` may be run even
 * if not. The kernel replaces the return address, so no exception may pass through the function, and its
 * stack may not move. */
#define PAIRED_PROBE(name, on_entry, on_return)                                                              \
    SEC(PAIRED_SECTION) int name(struct pt_regs *ctx)                                                        \
    {                                                                                                        \
        union probe_cookie cookie = {.word = uprobe_cookie(ctx)};                                            \
        struct task_struct *task = current_task();                                                           \
        if (is_session_return(ctx))                                                                          \
            cookie.trap = TRAP_RETURN;                                                                       \
        bool needs_return = false;                                                                           \
        if (!begin_hit(task, cookie))                                                                        \
            needs_return = false;                                                                            \
        else if (cookie.trap == TRAP_RETURN)                                                                 \
            on_return(ctx, task);                                                                            \
        else                                                                                                 \
            needs_return = on_entry(ctx, task, cookie.value);                                                \
        return session_verdict(needs_return);                                                                \
    }
