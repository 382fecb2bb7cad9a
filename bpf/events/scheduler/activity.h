/* What each thread has done of late, for when it turns out to have held a lock. */
#pragma once

#include "bpf/events/scheduler/waits.h"
#include "include/lock_records.h"

#if defined(__TARGET_ARCH_x86)
#define IS_SYNC_CALL(call)                                                                                   \
    ((call) == 26 || (call) == 74 || (call) == 75 || (call) == 162 || (call) == 277 || (call) == 306)
#else
#define IS_SYNC_CALL(call) (((call) >= 81 && (call) <= 84) || (call) == 227 || (call) == 267)
#endif

struct task_struct___iowait {
    unsigned int in_iowait : 1;
} __attribute__((preserve_access_index));

/* msync, fsync, fdatasync, sync, sync_file_range and syncfs also wait for a journal's thread, which the
 * kernel does not count as waiting for I/O. */
static __always_inline bool waits_for_disk(struct task_struct *task, const struct wait *wait)
{
    if (wait->state != WAIT_UNINTERRUPTIBLE)
        return false;
    long call = system_call_number(task_registers(task));
    const struct task_struct___iowait *flags = (const void *)task;
    return IS_SYNC_CALL(call) || BPF_CORE_READ_BITFIELD_PROBED(flags, in_iowait);
}

/* With no branch, which would double the verifier's paths. */
static __always_inline __u32 history_level(__u64 from_ns, __u64 to_ns)
{
    __u64 changed = (from_ns ^ to_ns) >> HISTORY_FIRST_SHIFT, level = 0;
    _Pragma("unroll") for (__u32 bit = 0; bit < HISTORY_LEVELS - 1; bit++)
    {
        __u64 is_reached = -(changed >> bit);
        OPAQUE(is_reached);
        level += is_reached >> 63;
    }
    return level % HISTORY_LEVELS;
}

POINTER_FUNCTION int change_activity(struct activity_history *history, __u32 activity, __u64 now_ns)
{
    if (!history)
        return 0;
    const __u64 most_ticks = ~0U >> ACTIVITY_BITS;
    __u64 since_ns = history->since_ns, ended = history->activity;
    OPAQUE(ended);
    /* What it did before recording, or this slice of it, began is not known. */
    if (since_ns >= controls.waits_since_ns && ended < ACTIVITIES) {
        __u64 ticks = elapsed_ns(since_ns >> ACTIVITY_TICK_SHIFT, now_ns >> ACTIVITY_TICK_SHIFT);
        ticks = ticks < most_ticks ? ticks : most_ticks;
        history->ticks[ended] += ticks;
        struct activity_checkpoint *checkpoint = &history->checkpoints[history_level(since_ns, now_ns)];
        __builtin_memcpy(checkpoint->ticks, history->ticks, sizeof(checkpoint->ticks));
        checkpoint->ended = ticks << ACTIVITY_BITS | ended;
    }
    history->since_ns = now_ns;
    history->activity = activity;
    return 0;
}
