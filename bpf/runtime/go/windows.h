/* What a late walk of a Go thread needs besides the stack that it was on: the other of its two stacks, and
 * the runtime's records that lead there. The program's table may not be loaded yet, so a Go thread is known
 * by those records alone. */
#pragma once

#include "bpf/kernel/reservation.h"
#include "bpf/runtime/go/step.h"

#define GO_RECORD_WINDOWS 8
#define GO_STACK_WINDOWS 16
#define GO_WINDOWS (GO_RECORD_WINDOWS + GO_STACK_WINDOWS)

_Static_assert(sizeof(((struct far_window *)0)->bytes) == WALK_WINDOW_BYTES, "the walker reads them whole");

struct go_windows {
    __u64 records[GO_RECORD_WINDOWS]; /* an address within each */
    __u64 other_stack;                /* the first address that matters there */
};

/* Nonzero if walk->registers are those of a Go thread that has a goroutine. */
POINTER_FUNCTION int find_go_windows(struct walk *walk, struct go_windows *windows)
{
    if (!walk || !windows)
        return 0;
    __u64 running = walk->registers.general[REGISTER_GOROUTINE];
    __u64 thread = go_thread_of(walk, running);
    if (!thread)
        thread = go_thread_of(walk, arch_thread_local_goroutine(walk));
    __u64 goroutine = go_present_goroutine(walk, thread);
    if (!goroutine)
        return 0;
    __u64 system_goroutine = walk_stack_word(walk, thread + GO_THREAD_SYSTEM_GOROUTINE);
    windows->records[0] = walk->registers.thread_pointer - 8;
    windows->records[1] = running + GO_THREAD;
    windows->records[2] = thread;
    windows->records[3] = thread + GO_THREAD_GOROUTINE;
    windows->records[4] = system_goroutine + GO_THREAD;
    windows->records[5] = system_goroutine + GO_SAVED_SP;
    windows->records[6] = goroutine;
    windows->records[7] =
        goroutine + unwind_go_labels_offset(UNWIND_GO_LABELS_PLACE); /* its last that is read */

    __u64 sp = walk->registers.general[REGISTER_SP];
    __u64 top = walk_stack_word(walk, goroutine + GO_STACK_HIGH);
    bool is_on_goroutine = sp >= walk_stack_word(walk, goroutine + GO_STACK_LOW) && sp < top;
    windows->other_stack = is_on_goroutine ? walk_stack_word(walk, system_goroutine + GO_SAVED_SP)
                                           : top - GO_STACK_WINDOWS * (__u64)WALK_WINDOW_BYTES;
    return 1;
}

/* As many as the record has room for after `offset`. */
static __always_inline void copy_go_windows(const struct reservation *record, __u32 offset,
                                            const struct go_windows *windows)
{
    for (__u64 i = 0; i < GO_WINDOWS; i++) {
        struct far_window *window = reserved_part(record, offset + i * sizeof(*window), sizeof(*window));
        if (!window)
            break;
        __u64 address = i < GO_RECORD_WINDOWS
                            ? windows->records[i]
                            : windows->other_stack + (i - GO_RECORD_WINDOWS) * WALK_WINDOW_BYTES;
        window->start = address & ~(WALK_WINDOW_BYTES - 1ULL);
        if (bpf_probe_read_user(window->bytes, sizeof(window->bytes), (const void *)window->start))
            window->start = 0;
    }
}
