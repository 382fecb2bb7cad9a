/* Gives a frame's function its ID. Code and classes are freed and moved, and their addresses reused, so the
 * fingerprint is of the names themselves. */
#pragma once

#include "bpf/runtime/interpreter.h"
#include "bpf/runtime/ruby/lines.h"
#include "bpf/runtime/ruby/objects.h"

#define RUBY_HASHED_BYTES 192 /* of a string's end; a longer one is told by its address too */
#define RUBY_MOST_STRING_BYTES 4096
#define RUBY_MOST_NESTED_BLOCKS 32
#define VM_ENV_FLAG_LOCAL 2

WALK_INLINE void ruby_begin_description(struct walk *walk, __u64 facts)
{
    walk->heap.description = (struct description){.facts = facts};
    ruby_state(walk)->fingerprint = INTERPRETER_RUBY;
    ruby_state(walk)->iseq = 0;
}

WALK_INLINE __u64 ruby_end_description(struct walk *walk)
{
    return describe_function(walk, hash_word(ruby_state(walk)->fingerprint, walk->heap.description.facts));
}

/* Adds that many bytes of the copy to the fingerprint. */
WALK_FUNCTION(int, ruby_hash_copy, struct walk *walk, __u64 bytes)
{
    if (!walk)
        return 0;
    __u64 hash = ruby_state(walk)->fingerprint;
    for (__u64 offset = 0; offset < RUBY_HASHED_BYTES && offset + 8 <= bytes; offset += 8)
        hash = hash_word(hash, copied(walk, offset));
    if (bytes % 8)
        hash = hash_word(hash, copied(walk, bytes & ~7ULL) << (64 - bytes % 8 * 8));
    ruby_state(walk)->fingerprint = hash;
    return 0;
}

/* Makes a string that piece of the description. The piece stays empty if it is none, or cannot be read. */
WALK_FUNCTION(int, ruby_add_piece, struct walk *walk, __u64 piece, __u64 string)
{
    if (!walk || piece >= PIECES || !ruby_copy(walk, string, RUBY_STRING))
        return 0;
    __u64 flags = copied(walk, 0), length = copied(walk, RSTRING_LENGTH),
          text = copied(walk, RSTRING_POINTER);
    if (!(flags & RSTRING_NOEMBED)) {
        bool is_in_flags = ruby_is_before(walk, 3, 2);
        length = is_in_flags ? flags >> 14 & 31 : length;
        text = string + (is_in_flags ? RSTRING_LENGTH : RSTRING_POINTER);
    }
    __u64 hashed = length < RUBY_HASHED_BYTES ? length : RUBY_HASHED_BYTES;
    if (!length || length > RUBY_MOST_STRING_BYTES || !copy_object(walk, text + length - hashed, hashed))
        return 0;
    walk->heap.piece_addresses[piece] = text;
    walk->heap.description.sizes[piece] = (__u32)length;
    struct ruby_state *state = ruby_state(walk);
    state->fingerprint =
        hash_word(state->fingerprint, (length << 8 | piece) ^ (length > hashed ? text << 16 : 0));
    ruby_hash_copy(walk, hashed);
    return 0;
}

WALK_INLINE void ruby_add_class(struct walk *walk, __u64 owner)
{
    __u64 flags = heap_word(walk, owner);
    if ((flags & RUBY_TYPE_MASK) == RUBY_CLASS && flags & ruby_layout(walk)->class.singleton_flag) {
        walk->heap.description.facts |= RUBY_IS_SINGLETON;
        owner = ruby_attached_object(walk, owner);
    }
    if (owner)
        ruby_add_piece(walk, PIECE_RUBY_CLASS, ruby_class_path(walk, owner));
}

WALK_INLINE bool ruby_copy_environment(struct walk *walk, __u64 environment)
{
    return copy_object(walk, environment - ENV_FLAGS, ENV_FLAGS + 8);
}

/* From the environment that was copied last, copies the entry of the method in whose text its frame lies.
 * False outside any method. Variables such as $~ take the entry's place, and then lead to it. */
WALK_FUNCTION(int, ruby_copy_method_entry, struct walk *walk)
{
    if (!walk)
        return false;
    for (__u32 depth = 0; !(copied(walk, ENV_FLAGS) & VM_ENV_FLAG_LOCAL); depth++) {
        if (depth == RUBY_MOST_NESTED_BLOCKS ||
            !ruby_copy_environment(walk, copied(walk, ENV_SPECVAL) & ~3ULL))
            return false;
    }
    if (!copy_object(walk, copied(walk, ENV_ME_CREF), RUBY_SLOT_BYTES))
        return false;
    return (copied(walk, 0) & RUBY_IMEMO_MASK) == RUBY_SVAR
               ? ruby_copy(walk, copied(walk, SVAR_CREF_OR_ME), RUBY_METHOD_ENTRY)
               : (copied(walk, 0) & RUBY_IMEMO_MASK) == RUBY_METHOD_ENTRY;
}

/* These two take the frame's environment from the copy, and leave the function and its line in the state.
 * They return false if the frame has no such function, and it then has no name. */

WALK_FUNCTION(int, ruby_read_c_method, struct walk *walk)
{
    if (!walk)
        return false;
    bool is_method = ruby_copy_method_entry(walk);
    ruby_begin_description(walk, RUBY_IS_C_METHOD);
    if (is_method) {
        __u64 owner = copied(walk, ME_OWNER), id = heap_word(walk, copied(walk, ME_DEF) + DEF_ORIGINAL_ID);
        ruby_add_piece(walk, PIECE_NAME, ruby_name_of_id(walk, id));
        ruby_add_class(walk, owner);
    }
    ruby_state(walk)->function_id = ruby_end_description(walk);
    ruby_state(walk)->line = 0;
    return is_method;
}

WALK_FUNCTION(int, ruby_read_iseq, struct walk *walk, __u64 iseq, __u64 pc, __u64 facts)
{
    if (!walk)
        return false;
    struct ruby_state *state = ruby_state(walk);
    __u64 owner = ruby_copy_method_entry(walk) ? copied(walk, ME_OWNER) : 0;
    if (!ruby_copy(walk, iseq, RUBY_ISEQ) ||
        !copy_object(walk, copied(walk, ISEQ_BODY),
                     ruby_layout(walk)->insns_info + INSNS_INFO_INDEX + 8ULL)) {
        ruby_begin_description(walk, 0);
        state->function_id = ruby_end_description(walk);
        state->line = 0;
        return false;
    }
    __u64 label = copied(walk, BODY_LABEL), path = copied(walk, BODY_PATHOBJ);
    ruby_find_line(walk, pc);
    if (iseq == state->iseq && owner == state->owner)
        return true;
    ruby_begin_description(walk, facts);
    ruby_add_piece(walk, PIECE_NAME, label);
    /* Where the path differs from the real one, they are an array of the two. */
    ruby_add_piece(walk, PIECE_FILE, path);
    if (!walk->heap.description.sizes[PIECE_FILE])
        ruby_add_piece(walk, PIECE_FILE, ruby_array_entry(walk, path, 0));
    ruby_add_class(walk, owner);
    state->function_id = ruby_end_description(walk);
    state->iseq = iseq;
    state->owner = owner;
    return true;
}
