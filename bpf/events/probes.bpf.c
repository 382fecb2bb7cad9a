/* tracepoint: and uprobe: events, which count hits. */
#include "bpf/record/recorder.h"

/* Whether each slot's program is taking a stack on this CPU. That can fire its own tracepoint, as a failed
 * read does page_fault_kernel, and before Linux 6.1 the kernel then runs the program within itself. */
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, TRACEPOINT_SLOTS);
    __type(key, __u32);
    __type(value, __u64);
} tracepoints_busy SEC(".maps");

/* Returns 0, and counts the hit as skipped, if the program is running already. */
__noinline int enter_tracepoint(__u32 slot)
{
    __u64 *busy = bpf_map_lookup_elem(&tracepoints_busy, &slot);
    if (busy && try_claim(busy))
        return 1;
    return count_as_lost(EVENT_FIRST_TRACEPOINT + slot, LOST_SKIPPED, 1, 0, 0);
}

__noinline int leave_tracepoint(__u32 slot)
{
    __u64 *busy = bpf_map_lookup_elem(&tracepoints_busy, &slot);
    if (busy)
        release_claim(busy);
    return 0;
}

static __always_inline int count_tracepoint(void *ctx, __u32 slot)
{
    struct task_struct *task = current_task();
    __s32 call = settings.tracepoint_calls[slot];
    if (call != NO_SYSTEM_CALL &&
        (system_call_number(task_registers(task)) != call || in_32_bit_system_call(task)))
        return 0;
    if (!counts(EVENT_FIRST_TRACEPOINT + slot) || !is_target(task) || !enter_tracepoint(slot))
        return 0;
    record_here(HOOK(raw), task, BOTH_STACKS,
                (struct amount){.event = EVENT_FIRST_TRACEPOINT + slot, .count = 1});
    leave_tracepoint(slot);
    return 0;
}

/* A raw tracepoint needs no tracefs, but carries no cookie before Linux 6.10, so each gets a program. */
#define TRACEPOINT_PROGRAM(slot)                                                                             \
    SEC("raw_tp") int on_tracepoint_##slot(void *ctx)                                                        \
    {                                                                                                        \
        return count_tracepoint(ctx, slot);                                                                  \
    }

_Static_assert(TRACEPOINT_SLOTS == 8, "one program for each slot");
TRACEPOINT_PROGRAM(0)
TRACEPOINT_PROGRAM(1)
TRACEPOINT_PROGRAM(2)
TRACEPOINT_PROGRAM(3)
TRACEPOINT_PROGRAM(4)
TRACEPOINT_PROGRAM(5)
TRACEPOINT_PROGRAM(6)
TRACEPOINT_PROGRAM(7)

static __noinline int count_uprobe(void *ctx, __u32 event)
{
    struct task_struct *task = current_task();
    if (counts(event) && is_target(task))
        record_here(HOOK(uprobe), task, USER_STACK_ONLY, (struct amount){.event = event, .count = 1});
    return 0;
}

/* Nor does a uprobe before Linux 5.15. */
#define UPROBE_PROGRAM(slot)                                                                                 \
    SEC("uprobe") int on_uprobe_##slot(void *ctx)                                                            \
    {                                                                                                        \
        return count_uprobe(ctx, EVENT_FIRST_UPROBE + (slot));                                               \
    }

_Static_assert(UPROBE_SLOTS == 17, "one program for each slot");
UPROBE_PROGRAM(0)
UPROBE_PROGRAM(1)
UPROBE_PROGRAM(2)
UPROBE_PROGRAM(3)
UPROBE_PROGRAM(4)
UPROBE_PROGRAM(5)
UPROBE_PROGRAM(6)
UPROBE_PROGRAM(7)
UPROBE_PROGRAM(8)
UPROBE_PROGRAM(9)
UPROBE_PROGRAM(10)
UPROBE_PROGRAM(11)
UPROBE_PROGRAM(12)
UPROBE_PROGRAM(13)
UPROBE_PROGRAM(14)
UPROBE_PROGRAM(15)
UPROBE_PROGRAM(16)
