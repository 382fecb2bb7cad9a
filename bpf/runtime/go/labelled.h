/* Finds the pprof labels of the goroutine that a thread is working for, once its walk has ended. */
#pragma once

#include "bpf/runtime/go/step.h"

/* A late walk has only the windows that were copied at the sample. In the kernel a word costs less. */
WALK_INLINE __u64 go_record_word(struct walk *walk, __u64 address)
{
    __u64 word = 0;
    if (!WALK_IS_IN_KERNEL)
        return walk_stack_word(walk, address);
    return walk_read(walk, address, &word, sizeof(word)) ? word : 0;
}

WALK_INLINE __u64 go_checked_thread(struct walk *walk, __u64 goroutine)
{
    __u64 thread = goroutine ? go_record_word(walk, goroutine + GO_THREAD) : 0;
    __u64 system_goroutine = thread ? go_record_word(walk, thread + GO_THREAD_SYSTEM_GOROUTINE) : 0;
    return system_goroutine && go_record_word(walk, system_goroutine + GO_THREAD) == thread ? thread : 0;
}

/* Their address, or 0. As in Go's own profiles, the scheduler has none. */
WALK_FUNCTION(__u64, go_find_labels, struct walk *walk)
{
    if (!walk)
        return 0;
    __u64 form = walk->go.label_form, thread = go_checked_thread(walk, walk->go.goroutine);
    if (!thread)
        thread = go_checked_thread(walk, arch_thread_local_goroutine(walk));
    __u64 shortening = form & UNWIND_GO_IS_SHORTENED ? 8 : 0;
    __u64 goroutine = thread ? go_record_word(walk, thread + GO_THREAD_GOROUTINE - shortening) : 0;
    return goroutine ? go_record_word(walk, goroutine + unwind_go_labels_offset(form)) : 0;
}
