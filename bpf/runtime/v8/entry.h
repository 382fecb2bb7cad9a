/* Finds the file that holds the V8 whose frames a walk has met. Nothing is kept for a process but a note, so
 * a new one is read from its first sample. V8 maps its built-ins a second time, near its generated code, so
 * only the C++ that has called in shows where the file itself lies. */
#pragma once

#include "bpf/runtime/v8/frames.h"
#include "bpf/unwind/walk.h"

/* The types of the frames by which C++ calls a function, and a constructor. */
#define V8_ENTRY_MARKER (1 << 1)
#define V8_CONSTRUCT_ENTRY_MARKER (2 << 1)
#define V8_MOST_FRAMES_TO_ENTRY 16384

WALK_INLINE __u64 v8_region_word(const struct walk *walk, __u64 address)
{
    return word_native(walk->region.table.file,
                       (__u32)(address - walk->region.start + walk->region.file_offset));
}

/* Those of the rule at an address in walk->region, which is a file's. */
WALK_INLINE __u32 v8_rule_flags(struct walk *walk, __u64 address)
{
    const struct unwind_rule *rule =
        walk_find_rule(walk, find_rule_number(walk, v8_region_word(walk, address)));
    return rule ? rule->flags : 0;
}

/* Leaves the address that the entry frame returns to in scan_result. */
WALK_FUNCTION(int, v8_pass_frame, struct walk *walk)
{
    if (!walk)
        return true;
    __u64 frame = v8_state(walk)->entry_search, marker = walk_stack_word(walk, frame - V8_FRAME_CONTEXT);
    if (marker == V8_ENTRY_MARKER || marker == V8_CONSTRUCT_ENTRY_MARKER) {
        v8_state(walk)->scan_result = arch_code_address(walk_stack_word(walk, frame + 8));
        return true;
    }
    v8_state(walk)->entry_search = walk_stack_word(walk, frame);
    return v8_state(walk)->entry_search <= frame;
}
V8_LOOP(v8_seek_entry, v8_pass_frame, V8_MOST_FRAMES_TO_ENTRY)

/* If the address is in the C++ of a V8, makes that the state's. */
WALK_INLINE bool v8_take_file_at(struct walk *walk, __u64 address)
{
    if (!address || !walk_locate(walk, address) || walk->region.kind != REGION_FILE ||
        v8_rule_flags(walk, address) & UNWIND_ENGINE_CODE)
        return false;
    const struct interpreter_layout *layout = walk_find_interpreter(walk, walk->region.table.file);
    if (!layout || layout->interpreter != INTERPRETER_V8)
        return false;
    v8_state(walk)->layout = *(const struct v8_layout *)layout->own;
    v8_state(walk)->bias = interpreter_bias(layout, address, (__u32)v8_region_word(walk, address));
    v8_state(walk)->file = walk->region.table.file;
    return true;
}

/* Sets up the state. False if the frames at hand are not those of a V8 that can be read. */
WALK_INLINE bool v8_begin(struct walk *walk)
{
    struct v8_state *state = v8_state(walk);
    __u64 key = hash_word(walk->process, INTERPRETER_V8);
    if (!v8_take_file_at(walk, walk_recall(walk, key))) {
        state->entry_search = walk->fp;
        state->scan_result = 0;
        v8_seek_entry(walk);
        if (!v8_take_file_at(walk, state->scan_result))
            return false;
        walk_remember(walk, key, state->scan_result);
    }
    state->has_fresh_heap = walk_has_fresh_heap(walk);
    state->function.shared = state->listed_shared = state->counted_bytes = 0;
    state->translation.count = state->guesses_left = 0;
    walk->state_owner = WALKER_V8;
    return true;
}
