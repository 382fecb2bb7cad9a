/* The walker: from a thread's user registers to the words of its stack. Fill walk->registers, call
 * walk_begin, then walk_step until it returns 1. A runtime's frames are left by bpf/runtime/dispatch.h. */
#pragma once

#include "bpf/unwind/diverted.h"
#include "bpf/unwind/jit_code.h"
#include "bpf/unwind/native.h"

/* A step that pushes no word must not let a walk go on for ever. */
#define WALK_MAX_STEPS (2 * STACK_MAX_WORDS)

WALK_INLINE void walk_begin(struct walk *walk, __u64 process)
{
    walk_enter_registers(walk);
    walk->end = WALK_RUNNING;
    walk->stop_reason = STOP_NO_RULE;
    walk->handed_to = WALKER_NATIVE;
    walk->process = process;
    walk->hash = 0;
    walk->depth = 0;
    walk->is_private = false;
    walk->window_start = 0;
    walk->region.end = 0;
    walk->regions_seen = 0;
    walk->state_owner = WALKER_NATIVE;
    walk->owned_end = 0;
    walk->loops = (struct met_loops){.first_sp = walk->sp};
    for (__u32 i = 0; i < WALK_REGIONS; i++)
        walk->recent_regions[i].end = 0;
}

WALK_INLINE bool region_holds(const struct code_region *region, __u64 address)
{
    return address >= region->start && address < region->end;
}

/* Makes walk->region the executable mapping that holds the address; nonzero if there is one. */
WALK_FUNCTION(int, walk_locate, struct walk *walk, __u64 address)
{
    if (!walk)
        return 0;
    if (region_holds(&walk->region, address))
        return 1;
    for (__u32 i = 0; i < WALK_REGIONS; i++) {
        if (region_holds(&walk->recent_regions[i], address)) {
            walk->region = walk->recent_regions[i];
            return 1;
        }
    }
    if (!walk_find_region(walk, address))
        return 0;
    walk->recent_regions[walk->regions_seen++ % WALK_REGIONS] = walk->region;
    return 1;
}

WALK_INLINE void generated_step(struct walk *walk, __u64 address)
{
    const struct code_layout *layout = walk_find_layout(walk);
    /* An engine can tell its own code with no layout, so it has a new process's first samples. */
    walk->handed_to = layout || !WALK_IS_IN_KERNEL ? walker_of(layout) : ENGINE_WALKER(HEAP_INTERPRETERS);
    walk->stop_reason = STOP_RUNTIME_FRAME;
    if (walk->handed_to != WALKER_NATIVE)
        return;
    bool is_unknown = layout && layout->generated == GENERATED_UNKNOWN;
    walk->stop_reason = is_unknown ? STOP_UNKNOWN_CODE : STOP_GENERATED_CODE;
    walk_push_private(walk, is_unknown ? layout->unknown_word : word_make(WORD_ADDRESS, address));
    if (!layout)
        walk_stop(walk, WALK_NEEDS_HELP);
    else if (layout->generated != GENERATED_HAS_FRAME_POINTER)
        walk_stop(walk, WALK_INCOMPLETE);
    else
        frame_pointer_step(walk);
}

/* False if the address is in no code that an interpreter has generated. */
WALK_INLINE bool jit_step(struct walk *walk, __u64 address)
{
    if (!leave_jit_code(walk, address))
        return false;
    __u32 flags = walk->jit.rule.flags;
    __u64 caller = walk->pc - 1;
    if (flags & UNWIND_INTERPRETER_LOOP && walk_locate(walk, caller) && walk->region.kind == REGION_FILE) {
        walk->loops.is_generated |= !walk->loops.count;
        push_loop(walk, flags >> UNWIND_INTERPRETER_SHIFT, word_in_region(walk, caller), caller);
    }
    return true;
}

WALK_INLINE bool walk_is_stopped(const struct walk *walk)
{
    return walk->end != WALK_RUNNING || walk->handed_to != WALKER_NATIVE;
}

WALK_FUNCTION(int, walk_step, struct walk *walk)
{
    if (!walk)
        return 1;
    undo_diverted_return(walk);
    __u64 address = walk->pc - !walk->interrupted;
    if (address >= walk->owned_start && address < walk->owned_end) {
        walk->handed_to = walk->state_owner;
        walk->stop_reason = STOP_RUNTIME_FRAME;
        return true;
    }
    bool is_code = walk_locate(walk, address);
    /* While an interpreter compiles, its code is not executable. User space still knows the mapping. */
    if ((is_code ? walk->region.kind == REGION_GENERATED : WALK_IS_IN_KERNEL) && jit_step(walk, address))
        return walk_is_stopped(walk);
    if (walk->region.kind == REGION_SHARED_DATA && !walk_find_layout(walk)) {
        walk_stop(walk, WALK_NEEDS_HELP);
    } else if (!is_code) {
        /* The thread did stop at the first address; any later one that is not code was never a frame. */
        if (walk->depth == 0)
            walk_push_private(walk, word_make(WORD_ADDRESS, address));
        walk_stop(walk, WALK_INCOMPLETE);
    } else if (walk->region.kind == REGION_FILE) {
        native_step(walk, address);
    } else if (walk->region.kind == REGION_GENERATED) {
        if (!leave_loop_stub(walk))
            generated_step(walk, address);
    } else {
        walk_push_private(walk, word_make(WORD_ADDRESS, address));
        walk_stop(walk, WALK_NEEDS_HELP);
    }
    return walk_is_stopped(walk);
}
