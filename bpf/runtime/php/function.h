/* Gives a function its ID. Without opcache every request compiles its functions anew, at addresses that
 * others have had, and each closure is a copy. So the fingerprint is of the names' contents alone. */
#pragma once

#include "bpf/runtime/php/state.h"

#define PHP_PAGE_BYTES 4096
#define PHP_HASHED_BYTES (HEAP_COPY_BYTES - PHP_STRING_VAL)

/* Of the first bytes of the string that was copied last. PHP's own hash is too weak: getAb and getBA share
 * one. */
WALK_FUNCTION(__u64, php_hash_string, struct walk *walk, __u64 length)
{
    __u64 hash = length;
    for (__u32 i = 0; walk && i < PHP_HASHED_BYTES / 8 && 8 * i < length; i++) {
        __u64 word = walk->heap.copy[PHP_STRING_VAL / 8 + i], left = length - 8 * i;
        if (left < 8)
            return hash_word(hash, word << (64 - 8 * left));
        hash = hash_word(hash, word);
    }
    return hash;
}

/* Makes a zend_string that piece of the description. One that is NULL or cannot be read leaves it empty, and
 * only the second gives false. Neighbouring frames often have the same file and class. */
WALK_FUNCTION(int, php_find_piece, struct walk *walk, __u64 piece, __u64 string)
{
    if (!walk || piece >= PIECES)
        return false;
    struct heap_walk *heap = &walk->heap;
    if (string && heap->piece_addresses[piece] == string + PHP_STRING_VAL &&
        php_state(walk)->string_hashes[piece])
        return true;
    heap->piece_addresses[piece] = string + PHP_STRING_VAL;
    heap->description.sizes[piece] = 0;
    php_state(walk)->string_hashes[piece] = 0;
    if (!string)
        return true;
    /* A short string may end just before memory that cannot be read. */
    __u64 left_in_page = PHP_PAGE_BYTES - string % PHP_PAGE_BYTES;
    if (!copy_object(walk, string, HEAP_COPY_BYTES) &&
        (left_in_page < PHP_STRING_VAL || !copy_object(walk, string, left_in_page) ||
         copied(walk, PHP_STRING_LEN) > left_in_page - PHP_STRING_VAL))
        return false;
    /* The code of an eval or an include is freed before its frame is unlinked. */
    if (((__u32)copied(walk, PHP_STRING_TYPE) & ~PHP_STRING_FLAGS) != PHP_IS_STRING)
        return false;
    __u64 length = copied(walk, PHP_STRING_LEN);
    __u64 rest = length > PHP_HASHED_BYTES ? hash_word(string, copied(walk, PHP_STRING_HASH)) : 0;
    heap->description.sizes[piece] =
        length < DESCRIPTION_MOST_ROOM_BYTES ? (__u32)length : DESCRIPTION_MOST_ROOM_BYTES;
    php_state(walk)->string_hashes[piece] = hash_word(php_hash_string(walk, length), rest) | 1;
    return true;
}

/* Makes it the state's function. False if it cannot be read. */
WALK_FUNCTION(int, php_read_function, struct walk *walk, __u64 function)
{
    if (!walk)
        return false;
    const struct php_layout *layout = php_layout(walk);
    struct php_state *state = php_state(walk);
    if (function == state->function)
        return true;
    /* An internal function is the shorter. */
    bool is_whole = copy_object(walk, function, layout->op_array.line_start + 8ULL);
    if (!is_whole && !copy_object(walk, function, PHP_FUNCTION_SCOPE + 8))
        return false;
    bool is_internal = (__u8)copied(walk, 0) == PHP_INTERNAL_FUNCTION;
    if (!is_whole && !is_internal)
        return false;
    __u64 name = copied(walk, PHP_FUNCTION_NAME), scope = copied(walk, PHP_FUNCTION_SCOPE), file = 0;
    state->function = function;
    state->is_internal = is_internal;
    state->is_named = name != 0;
    state->opcodes = copied(walk, layout->op_array.opcodes);
    state->opcode_count = (__u32)copied(walk, layout->op_array.last);
    walk->heap.description.facts = 0;
    if (!is_internal) {
        file = copied(walk, layout->op_array.filename);
        walk->heap.description.facts = (__u32)copied(walk, layout->op_array.line_start);
    }
    /* A file that a method includes has that method's scope. */
    __u64 class_name = name && scope ? heap_word(walk, scope + PHP_CLASS_NAME) : 0;
    __u64 is_readable =
        php_find_piece(walk, PIECE_NAME, name) & php_find_piece(walk, PHP_PIECE_CLASS, class_name);
    php_find_piece(walk, PIECE_FILE, file);
    /* Half a name would be another function's. */
    if (!is_readable || (name && scope && !class_name)) {
        for (__u32 piece = 0; piece < PIECES; piece++)
            php_find_piece(walk, piece, 0);
    }
    __u64 fingerprint = hash_word(INTERPRETER_PHP, walk->heap.description.facts);
    WALK_UNROLL
    for (__u32 piece = 0; piece < PIECES; piece++)
        fingerprint = hash_word(fingerprint, state->string_hashes[piece]);
    state->function_id = describe_function(walk, fingerprint);
    return true;
}

WALK_INLINE void php_push_tag(struct walk *walk, __u64 tag, __u64 value)
{
    walk_push(walk, word_tagged(INTERPRETER_PHP, tag, value));
}

/* For the state's function. */
WALK_FUNCTION(int, php_push_function, struct walk *walk, __u64 tag, __u64 line)
{
    if (!walk)
        return 0;
    walk_push(walk, word_make(WORD_FUNCTION, php_state(walk)->function_id));
    php_push_tag(walk, tag, line);
    php_state(walk)->has_frames = true;
    return 0;
}

/* Copies an instruction of the state's function, and gives its line. 0 if it is not that function's, as while
 * an exception is thrown. */
WALK_FUNCTION(__u32, php_copy_opline, struct walk *walk, __u64 opline)
{
    if (!walk)
        return 0;
    __u64 offset = opline - php_state(walk)->opcodes;
    if (offset % PHP_OPLINE_BYTES || offset / PHP_OPLINE_BYTES >= php_state(walk)->opcode_count ||
        !copy_object(walk, opline, PHP_OPLINE_BYTES))
        return 0;
    return (__u32)copied(walk, PHP_OPLINE_LINENO);
}
