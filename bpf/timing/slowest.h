/* Keeps the slowest calls of each function, with no lock: slow calls tend to end together, and none may be
 * lost or mixed up with another. A function has a word for the length of each, and the rest is in a map
 * under that length. */
#pragma once

#include "bpf/kernel/atomics.h"
#include "bpf/kernel/pid_numbers.h"
#include "include/call_timing.h"

#define MAX_RACES 8

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, TIMING_MAX_FUNCTIONS);
    __type(key, __u32);
    __type(value, __u64[TIMING_SLOWEST_CALLS]);
} slow_lengths SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, TIMING_MAX_SLOW_CALLS);
    __type(key, struct slow_call_key);
    __type(value, struct timed_call);
} slow_calls SEC(".maps");

const volatile __u32 pid_namespace; /* hearth's, or 0 if that is the machine's first */
__u64 lost_slow_calls;

__noinline __u32 number_in_our_namespace(__u64 address)
{
    return number_in_namespace((const void *)address, pid_namespace);
}

static __always_inline __u32 current_tid(void)
{
    const struct task_struct *task = (const void *)bpf_get_current_task();
    return pid_namespace ? number_in_our_namespace((__u64)BPF_CORE_READ(task, thread_pid))
                         : (__u32)bpf_get_current_pid_tgid();
}

static __always_inline __u32 current_pid(void)
{
    const struct task_struct *task = (const void *)bpf_get_current_task();
    return pid_namespace ? number_in_our_namespace((__u64)BPF_CORE_READ(task, group_leader, thread_pid))
                         : bpf_get_current_pid_tgid() >> 32;
}

enum place_outcome {
    PLACE_TAKEN,
    PLACE_NONE,
    PLACE_CONTESTED,
};

/* One try at the place of the shortest of the function's slowest calls. */
__noinline int take_place(__u32 function, __u64 duration_ns)
{
    volatile __u64 *lengths = bpf_map_lookup_elem(&slow_lengths, &function);
    if (!lengths)
        return PLACE_NONE;
    struct slow_call_key shortest = {function, duration_ns};
    volatile __u64 *place = NULL;
#pragma unroll
    for (int i = 0; i < TIMING_SLOWEST_CALLS; i++) {
        __u64 length_ns = lengths[i];
        if (length_ns < shortest.duration_ns) {
            shortest.duration_ns = length_ns;
            place = &lengths[i];
        }
    }
    if (!place)
        return PLACE_NONE;
    if (!replace_word((__u64 *)place, shortest.duration_ns, duration_ns))
        return PLACE_CONTESTED;
    bpf_map_delete_elem(&slow_calls, &shortest);
    return PLACE_TAKEN;
}

static __always_inline bool is_among_slowest(__u32 function, __u64 duration_ns)
{
    const __u64 *lengths = bpf_map_lookup_elem(&slow_lengths, &function);
    for (int i = 0; lengths && i < TIMING_SLOWEST_CALLS; i++) {
        if (duration_ns > lengths[i])
            return true;
    }
    return false;
}

/* The call has just ended in the current thread. */
__noinline int keep_if_slow(__u32 function, __u64 start_ns, __u64 duration_ns, __u32 pid, __u32 flags)
{
    if (!is_among_slowest(function, duration_ns))
        return 0;
    struct timed_call call = {start_ns, duration_ns, pid, current_tid(), .flags = flags};
    bpf_get_current_comm(call.thread_name, sizeof(call.thread_name));
    struct slow_call_key key = {function, duration_ns};
    int tries = 0;
    /* Another call may have taken just as long. */
    while (bpf_map_update_elem(&slow_calls, &key, &call, BPF_NOEXIST) != 0) {
        key.duration_ns++;
        if (++tries == MAX_RACES) {
            add_atomically(&lost_slow_calls, 1);
            return 0;
        }
    }
    int outcome = PLACE_CONTESTED;
    for (tries = 0; tries < MAX_RACES && outcome == PLACE_CONTESTED; tries++)
        outcome = take_place(function, key.duration_ns);
    /* One that lost every race stays in the map, of which user space takes the slowest anyway. */
    if (outcome == PLACE_NONE)
        bpf_map_delete_elem(&slow_calls, &key);
    return 0;
}
