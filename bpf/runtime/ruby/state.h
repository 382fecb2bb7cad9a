/* What a walk keeps while it follows Ruby's structures. */
#pragma once

#include "bpf/runtime/heap.h"
#include "include/runtime/ruby/layout.h"

enum ruby_stage {
    RUBY_BEGIN,
    RUBY_SEARCH, /* for the thread */
    RUBY_FIRST_FRAME,
    RUBY_FRAMES,
};

struct ruby_state {
    __u64 stage; /* enum ruby_stage */
    __u64 vm;
    /* The head of the main ractor's list of threads, from that ractor and from its link among the ractors. */
    __u32 threads_in_ractor;
    __s32 threads_from_link;
    /* The search's next thread, and the link of that one's ractor. */
    __u64 thread;
    __u64 ractor_link;
    /* The next control frame, and the end of their array. */
    __u64 frame;
    __u64 frames_end;
    /* Of the `rescue` or `ensure` that stands for the next frame; or 0. */
    __u64 rescue_iseq;
    __u64 rescue_pc;
    __u64 classpath_id; /* before 3.3, once it has been needed */
    /* Of the function that was read last. */
    __u64 iseq;
    __u64 owner;
    __u64 function_id;
    __u64 line;
    __u64 fingerprint;
};
_Static_assert(sizeof(struct ruby_state) <= HEAP_STATE_BYTES, "it is kept there");

WALK_INLINE struct ruby_state *ruby_state(struct walk *walk)
{
    return (struct ruby_state *)walk->heap.state;
}

WALK_INLINE const struct ruby_layout *ruby_layout(const struct walk *walk)
{
    return (const struct ruby_layout *)walk->heap.layout;
}

WALK_INLINE bool ruby_is_before(const struct walk *walk, __u32 major, __u32 minor)
{
    return ruby_layout(walk)->version < RUBY_VERSION(major, minor);
}
