/* tracepoint: and uprobe: events, which count hits. */
#include "bpf/record/recorder.h"

static __always_inline int count_tracepoint(void *ctx, __u32 slot)
{
    struct task_struct *task = bpf_get_current_task_btf();
    __s32 call = settings.tracepoint_calls[slot];
    if (call != NO_SYSTEM_CALL &&
        (system_call_number(task_registers(task)) != call || in_32_bit_system_call(task)))
        return 0;
    if (counts(EVENT_FIRST_TRACEPOINT + slot) && is_target(task))
        record_here(HOOK(raw), task, BOTH_STACKS,
                    (struct amount){.event = EVENT_FIRST_TRACEPOINT + slot, .count = 1});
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

SEC("uprobe")
int on_uprobe(void *ctx)
{
    struct task_struct *task = bpf_get_current_task_btf();
    __u32 event = (__u32)bpf_get_attach_cookie(ctx);
    if (counts(event) && is_target(task))
        record_here(HOOK(uprobe), task, USER_STACK_ONLY, (struct amount){.event = event, .count = 1});
    return 0;
}
