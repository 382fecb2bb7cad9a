/* The steps of a walk in a process that has a runtime. walk_step leaves native frames, and hands the others
 * to their runtime's step, which runs beside it and not under it: BPF's calls nest only 8 deep. */
#pragma once

#include "bpf/runtime/hotspot/step.h"
#include "bpf/runtime/v8/step.h"
#include "bpf/unwind/walk.h"
#ifdef __bpf__
#include "bpf/runtime/hotspot/thread_names.h"
#endif

/* Defines walk_step_with_NAME, which is like walk_step. It also returns nonzero at another runtime's frame.
 */
#define DEFINE_STEP_WITH(NAME, name)                                                                         \
    WALK_FUNCTION(int, walk_step_with_##name, struct walk *walk)                                             \
    {                                                                                                        \
        if (!walk)                                                                                           \
            return 1;                                                                                        \
        if (walk->handed_to == WALKER_NATIVE)                                                                \
            walk_step(walk);                                                                                 \
        if (walk->handed_to == WALKER_##NAME) {                                                              \
            walk->handed_to = WALKER_NATIVE;                                                                 \
            name##_step(walk);                                                                               \
        }                                                                                                    \
        return walk_is_stopped(walk);                                                                        \
    }
RUNTIME_WALKERS(DEFINE_STEP_WITH)

#ifndef __bpf__
#define STEP_IF_HANDED(NAME, name)                                                                           \
    if (walk->handed_to == WALKER_##NAME)                                                                    \
        walk_step_with_##name(walk);

/* Walks to the end, through every runtime. In the kernel that is the work of bpf/record/walkers.bpf.c. */
WALK_INLINE void walk_to_end(struct walk *walk)
{
    for (unsigned step = 0; step < WALK_MAX_STEPS && walk->end == WALK_RUNNING; step++) {
        walk_step(walk);
        RUNTIME_WALKERS(STEP_IF_HANDED)
    }
}
#endif
