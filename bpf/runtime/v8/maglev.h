/* Maglev's code has no table of source positions. But a call in it has a safepoint, which gives the number of
 * the way out should the code be deoptimized meanwhile. That leads to a translation: a program that makes the
 * interpreter's frames, and so says which functions are running and at which bytecodes. The positions among
 * the relocations would be simpler to read, but are stale in a loop whose first round has been peeled off. */
#pragma once

#include "bpf/runtime/v8/positions.h"

/* Indices in the deoptimization data. Each exit has three, of which the second is its translation's offset.
 */
enum {
    V8_TRANSLATIONS = 0,
    V8_PROTECTED_LITERALS = 2,
    V8_FIRST_TRANSLATION = 13,
    V8_INDICES_FOR_EXIT = 3,
};

/* The opcodes of a translation. Any after the last is a match too, with its count in the opcode. */
enum {
    V8_LAST_INTERPRETED_FRAME = 1,
    V8_LAST_SCRIPT_FRAME = 3,
    V8_MATCH = 44,
};

/* A translation's numbers have their sign in the lowest bit, and their magnitude above it. */
WALK_INLINE __u64 v8_signed_operand(__u64 operand)
{
    return operand & 1 ? -(operand >> 1) : operand >> 1;
}

/* Reads the operation at `*next` into the translation, and moves that past it. */
WALK_INLINE bool v8_read_operation(struct walk *walk, __u64 *next)
{
    struct v8_state *state = v8_state(walk);
    __u8 opcode = 0;
    if (*next >= state->cursor.end || !walk_read(walk, *next, &opcode, sizeof(opcode)))
        return false;
    __u64 index = state->translation.opcode = opcode;
    OPAQUE(index);
    __u32 count = index <= V8_MATCH ? state->layout.maglev.operand_counts[index] : 0;
    state->cursor.next = *next + 1;
    WALK_UNROLL
    for (__u32 i = 0; i < V8_MOST_OPERANDS; i++) {
        OPAQUE(count);
        if (i >= count)
            continue;
        if (!v8_read_varint(walk))
            return false;
        state->translation.operands[i] = state->scan_result;
    }
    *next = state->cursor.next;
    return true;
}

/* True if it is the last, or one too many. */
WALK_INLINE bool v8_keep_frame(struct v8_translation *translation)
{
    union v8_translated_frame frame = {0};
    frame.is_set = true;
    frame.is_interpreted = translation->opcode <= V8_LAST_INTERPRETED_FRAME;
    frame.after_offset = (v8_signed_operand(translation->operands[0]) + 1) & 0xffffff;
    frame.shared = (__u16)v8_signed_operand(translation->operands[1]);
    frame.bytecode = (__u16)v8_signed_operand(translation->operands[2]);
    __u64 index = translation->count++;
    OPAQUE(index);
    if (index >= V8_MOST_TRANSLATED_FRAMES)
        return true;
    translation->frames[index] = frame;
    return --translation->frames_left == 0;
}

/* A translation may have an earlier one for a basis, and then a match stands for so many of that one's
 * operations, from the same place on. So the two are read side by side. */
WALK_FUNCTION(int, v8_pass_operation, struct walk *walk)
{
    if (!walk)
        return true;
    struct v8_translation *translation = &v8_state(walk)->translation;
    if (!translation->matches_left) {
        if (!v8_read_operation(walk, &translation->next))
            return true;
        if (translation->opcode >= V8_MATCH) {
            translation->matches_left = translation->opcode == V8_MATCH ? translation->operands[0]
                                                                        : translation->opcode - V8_MATCH - 1;
            return !translation->basis;
        }
        if (translation->opcode <= V8_LAST_SCRIPT_FRAME && v8_keep_frame(translation))
            return true;
    }
    bool has_basis = translation->basis && v8_read_operation(walk, &translation->basis);
    if (!translation->matches_left)
        return false;
    translation->matches_left--;
    return !has_basis || (translation->opcode <= V8_LAST_SCRIPT_FRAME && v8_keep_frame(translation));
}
V8_LOOP(v8_pass_operations, v8_pass_operation, V8_MOST_TABLE_ENTRIES)

/* Its first operation has the distance back to its basis, and the counts of all frames and of JavaScript's.
 */
WALK_FUNCTION(int, v8_open_translation, struct walk *walk, __u64 exit)
{
    if (!walk)
        return false;
    struct v8_state *state = v8_state(walk);
    struct v8_translation *translation = &state->translation;
    __u64 index = V8_FIRST_TRANSLATION + V8_INDICES_FOR_EXIT * exit, data = state->code.data;
    if ((__s64)index >= v8_integer(v8_field(walk, data, V8_ARRAY_LENGTH)) ||
        !v8_open_table(walk, v8_field(walk, data, V8_ARRAY_DATA + 8 * V8_TRANSLATIONS), 0))
        return false;
    __u64 start = state->cursor.next + (v8_field(walk, data, V8_ARRAY_DATA + 8 * index) >> 32);
    translation->next = start;
    translation->matches_left = 0;
    if (!v8_read_operation(walk, &translation->next))
        return false;
    translation->basis = translation->operands[0] ? start - translation->operands[0] : 0;
    translation->frames_left = v8_signed_operand(translation->operands[2]);
    return translation->frames_left && (!translation->basis || v8_read_operation(walk, &translation->basis));
}

/* There is a note of one more than their count, and one for each frame. */
WALK_FUNCTION(int, v8_recall_translation, struct walk *walk, __u64 key)
{
    if (!walk)
        return false;
    struct v8_translation *translation = &v8_state(walk)->translation;
    __u64 after_count = walk_recall(walk, key);
    WALK_UNROLL
    for (__u32 i = 0; i < V8_MOST_TRANSLATED_FRAMES; i++) {
        if (i + 1 >= after_count)
            break;
        translation->frames[i].word = walk_recall(walk, key + 1 + i);
        if (!translation->frames[i].word)
            return false;
    }
    translation->count = after_count ? after_count - 1 : 0;
    return after_count != 0;
}

WALK_FUNCTION(int, v8_remember_translation, struct walk *walk, __u64 key)
{
    if (!walk)
        return 0;
    const struct v8_translation *translation = &v8_state(walk)->translation;
    WALK_UNROLL
    for (__u32 i = 0; i < V8_MOST_TRANSLATED_FRAMES; i++) {
        if (i >= translation->count)
            break;
        walk_remember(walk, key + 1 + i, translation->frames[i].word);
    }
    walk_remember(walk, key, translation->count + 1);
    return 0;
}

/* Sets the translation's frames for the call in the state's code whose last byte is at that address. It may
 * have none. False if they cannot be read. */
WALK_FUNCTION(int, v8_translate_call, struct walk *walk, __u64 address)
{
    if (!walk)
        return false;
    struct v8_state *state = v8_state(walk);
    __u64 key = v8_code_key(state, address);
    if (v8_recall_translation(walk, key))
        return true;
    state->translation.count = 0;
    if (!v8_find_safepoint(walk, address + 1 - state->code.start))
        return false;
    __u64 after_exit = state->cursor.position;
    if (after_exit && !v8_open_translation(walk, after_exit - 1))
        return false;
    if (after_exit) {
        v8_pass_operations(walk);
        if (state->translation.frames_left) {
            state->translation.count = 0;
            return false;
        }
    }
    v8_remember_translation(walk, key);
    return true;
}

/* Opens the innermost of the translation's functions, takes it off, and leaves its position in
 * listed_position. False if it cannot be read. */
WALK_INLINE bool v8_take_translated(struct walk *walk)
{
    struct v8_state *state = v8_state(walk);
    __u64 index = --state->translation.count;
    OPAQUE(index);
    union v8_translated_frame frame = state->translation.frames[index % V8_MOST_TRANSLATED_FRAMES];
    state->listed_position = 0;
    if (!v8_open_function(walk, v8_literal(walk, state->code.literals, frame.shared)))
        return false;
    if (frame.is_interpreted) {
        __u64 bytecodes = v8_field(walk, state->code.data, V8_ARRAY_DATA + 8 * V8_PROTECTED_LITERALS);
        v8_find_bytecode_position(walk, v8_literal(walk, bytecodes, frame.bytecode),
                                  frame.after_offset - 1ULL);
    }
    return true;
}
