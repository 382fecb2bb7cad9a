/* What a walk keeps while it follows CPython's structures. */
#pragma once

#include "bpf/runtime/heap.h"
#include "include/runtime/cpython/layout.h"

/* A pthread_t is the thread pointer on x86-64, and lies a little below it on arm64. No two threads' lie as
 * close together as this, since each has a stack. */
#define THREAD_ID_REACH_SHIFT 12

enum cpython_stage {
    STAGE_BEGIN,
    STAGE_SEARCH, /* for the thread's state */
    STAGE_FRAMES,
};

struct cpython_state {
    __u32 stage; /* enum cpython_stage */
    __u16 has_subinterpreters;
    __u16 has_found_thread;
    /* The search's next interpreter, and next thread state in the present one. */
    __u64 interpreter;
    __u64 thread;
    __u64 frame; /* the next to read */
    /* For FRAMES_BY_CFRAME: the run's own, its caller's, and the first frame that is the caller's. */
    __u64 cframe;
    __u64 outer_cframe;
    __u64 run_end;
    __u32 first_depth;  /* the walk's, before this list */
    __u16 may_be_stale; /* the run in hand */
    __u16 states_with_frames;
    /* Of the code object that was read last. */
    __u64 code;
    __u64 code_id;
    __u64 first_traceable;
    __u64 bytecode_copies;
    __u64 fingerprint;
    __u64 stack_slot; /* the next to try in a search for a lock */
};
_Static_assert(sizeof(struct cpython_state) <= HEAP_STATE_BYTES, "it is kept there");
_Static_assert(CPYTHON_COPY_BYTES <= HEAP_COPY_BYTES, "objects are copied there");

WALK_INLINE struct cpython_state *cpython_state(struct walk *walk)
{
    return (struct cpython_state *)walk->heap.state;
}

WALK_INLINE const struct cpython_layout *cpython_layout(const struct walk *walk)
{
    return (const struct cpython_layout *)walk->heap.layout;
}
