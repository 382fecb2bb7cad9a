/* A stack is an array of 64-bit words, innermost first. The top four bits of a word give its kind. */
#pragma once

#include <linux/types.h>

#include "include/runtime/table.h"

/* Room for 1,024 frames of two words each, and some. */
#define STACK_MAX_WORDS 2304
#define KERNEL_STACK_MAX_WORDS 127

#define WORD_KINDS_OF(NAME, name)                                                                            \
    WORD_##NAME##_FIRST, WORD_##NAME##_LAST = WORD_##NAME##_FIRST + NAME##_WORD_KINDS - 1,

/* Addresses and offsets are those to look up: a return address has had one taken off. */
enum word_kind {
    WORD_ADDRESS, /* code in no file: an address in its process */
    WORD_NATIVE,  /* 28 bits of file number, 32 of offset in the file */
    /* All interpreters share these two. See include/runtime/interpreter.h. */
    WORD_FUNCTION, /* the ID of its description */
    WORD_INTERPRETER,
    WORD_LABEL, /* see include/task_labels.h */
    RUNTIME_MACHINES(WORD_KINDS_OF) WORD_KINDS,
};

#define WORD_KIND_SHIFT 60
#define WORD_PAYLOAD_MASK ((1ULL << WORD_KIND_SHIFT) - 1)
#define WORD_FILE_MASK ((1U << 28) - 1)
_Static_assert(WORD_KINDS <= 1 << (64 - WORD_KIND_SHIFT), "every kind fits in a word");

static inline __u64 word_make(__u32 kind, __u64 payload)
{
    return (__u64)kind << WORD_KIND_SHIFT | (payload & WORD_PAYLOAD_MASK);
}

static inline __u32 word_kind(__u64 word)
{
    return (__u32)(word >> WORD_KIND_SHIFT);
}

static inline __u64 word_native(__u32 file, __u32 file_offset)
{
    return word_make(WORD_NATIVE, (__u64)file << 32 | file_offset);
}

static inline __u32 word_file(__u64 word)
{
    return (__u32)(word >> 32) & WORD_FILE_MASK;
}

/* Each step is a bijection of the hash for a given word and of the word for a given hash, so two stacks that
 * differ in one word never collide. */
static inline __u64 hash_word(__u64 hash, __u64 word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
    hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93ULL;
    return (hash ^ hash >> 29) + 0x2545f4914f6cdd1dULL;
}
