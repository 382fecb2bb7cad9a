/* Gives a code object its ID. Code is freed, and the next often gets the same address, as do its strings. So
 * the fingerprint takes in their contents. */
#pragma once

#include "bpf/runtime/cpython/state.h"
#include "bpf/runtime/interpreter.h"

/* Of each piece's object, with its head. */
#define HASHED_BYTES 192
#define SMALLEST_PAGE_BYTES 4096

/* A short object may end just before memory that cannot be read. */
WALK_INLINE bool copy_start_of(struct walk *walk, __u64 address)
{
    __u64 left_in_page = SMALLEST_PAGE_BYTES - address % SMALLEST_PAGE_BYTES;
    return copy_object(walk, address, HASHED_BYTES) ||
           (left_in_page < HASHED_BYTES && copy_object(walk, address, left_in_page));
}

/* Adds the copy's bytes between two offsets, of which the first is aligned, to the fingerprint. */
WALK_FUNCTION(int, hash_copied, struct walk *walk, __u64 start, __u64 end)
{
    if (!walk)
        return 0;
    __u64 hash = cpython_state(walk)->fingerprint;
    for (__u32 i = 0; i < HASHED_BYTES / 8; i++) {
        __u64 offset = start + 8 * i;
        if (offset >= end || offset >= HASHED_BYTES)
            break;
        __u64 word = copied(walk, offset);
        if (end - offset < 8) {
            hash = hash_word(hash, word << (64 - 8 * (end - offset)));
            break;
        }
        hash = hash_word(hash, word);
    }
    cpython_state(walk)->fingerprint = hash;
    return 0;
}

/* Notes where the contents of a str lie, or for PIECE_LINES of a bytes. Both have their length after the
 * PyObject, then a hash, and then a str has its state. One of a subclass has its contents elsewhere, and
 * counts as empty. So does one in a page that cannot be read, which is likely since running code does not
 * touch them: the kernel takes idle pages away to swap, or to balance NUMA nodes. */
WALK_FUNCTION(int, find_piece, struct walk *walk, __u64 piece, __u64 address)
{
    if (!walk || piece >= PIECES)
        return 0;
    bool is_readable = copy_start_of(walk, address);
    const struct cpython_layout *layout = cpython_layout(walk);
    __u64 length = copied(walk, layout->object_bytes), head_bytes = layout->object_bytes + 16ULL, width = 1;
    if (piece != PIECE_LINES) {
        __u64 state = copied(walk, head_bytes) >> layout->string.kind_shift;
        width = (state & 7) * (state >> 3 & 1);
        head_bytes = state & 16 ? layout->string.ascii_bytes : layout->string.compact_bytes;
    }
    width *= is_readable;
    __u64 size = (length < DESCRIPTION_MOST_ROOM_BYTES ? length : DESCRIPTION_MOST_ROOM_BYTES) * width;
    walk->heap.piece_addresses[piece] = address + head_bytes;
    walk->heap.description.sizes[piece] = (__u32)size;
    ((union cpython_facts *)&walk->heap.description.facts)->widths[piece] = (__u8)width;
    cpython_state(walk)->fingerprint =
        hash_word(hash_word(cpython_state(walk)->fingerprint, address), size << 8 | width);
    hash_copied(walk, head_bytes, head_bytes + size);
    return 0;
}

/* Makes it the state's code. False if it is no code object. */
WALK_FUNCTION(int, read_code_object, struct walk *walk, __u64 code)
{
    if (!walk)
        return false;
    const struct cpython_layout *layout = cpython_layout(walk);
    struct cpython_state *state = cpython_state(walk);
    if (!copy_object(walk, code, layout->code.bytes) ||
        copied(walk, layout->object_bytes - 8ULL) != layout->code_type + walk->heap.bias)
        return false;
    union cpython_facts facts = {.first_line = (__s32)copied(walk, layout->code.firstlineno),
                                 .minor_version = (__u8)layout->minor_version};
    walk->heap.description.facts = facts.word;
    state->fingerprint = hash_word(code, facts.word);
    state->first_traceable = (__u32)copied(walk, layout->code.firsttraceable);
    state->bytecode_copies = copied(walk, layout->code.tlbc);
    __u64 name = copied(walk, layout->code.name), filename = copied(walk, layout->code.filename),
          lines = copied(walk, layout->code.linetable);
    find_piece(walk, PIECE_NAME, name);
    find_piece(walk, PIECE_FILE, filename);
    find_piece(walk, PIECE_LINES, lines);
    state->code = code;
    state->code_id = describe_function(walk, state->fingerprint);
    return true;
}
