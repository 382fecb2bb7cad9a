/* What the walkers and user space share about interpreters: runtimes whose loop is ordinary code in a file,
 * and whose frames lie on the heap.
 *
 * A stack's words are then in two parts. First come the native frames, with a TAG_LOOP word for each frame of
 * an evaluation loop. Then comes a list of each interpreter's own frames, innermost first, cut into runs: a
 * run is the frames that one call of the loop is executing. user/runtime/interleave.h joins the two. */
#pragma once

#include "include/stack_word.h"
#include "include/unwind_row.h"

#define INTERPRETER_NUMBER(NAME, name) INTERPRETER_##NAME,
enum interpreter {
    RUNTIME_INTERPRETERS(INTERPRETER_NUMBER) RUNTIME_ENGINES(INTERPRETER_NUMBER) INTERPRETERS,
};

/* An engine's words stand among the native ones, and it has no list. */
#define IS_THIS_ENGINE(NAME, name) interpreter == INTERPRETER_##NAME ||
static inline int is_engine(__u64 interpreter)
{
    return RUNTIME_ENGINES(IS_THIS_ENGINE) 0;
}

/* What a WORD_INTERPRETER says. A place is an address on the stack, less the stack pointer at the sample, so
 * that threads share their stacks. */
enum interpreter_tag {
    TAG_LOOP,          /* the place where a loop's native frame ends */
    TAG_BUILTIN_CALL,  /* precedes a native frame that is marked UNWIND_CALLS_BUILTINS, and has called no loop
                        */
    TAG_POSITION,      /* follows a WORD_FUNCTION: how far that has run, in the interpreter's own terms */
    TAG_LAST_POSITION, /* the same, and it ends a run: the nth such run is the nth loop's */
    TAG_CALLED_BY_C,   /* in place of a position, at a run's start: it belongs at a TAG_BUILTIN_CALL */
    TAG_ANCHOR,        /* ends a run, with a place in the native frame of its loop */
    /* May begin a list whose runs are counted, for an interpreter that links a run's first frame in before it
     * calls the loop. It holds an enum loop_state. Frames after such a list's last run are of built-in
     * functions that no loop has called. */
    TAG_LOOP_STATE,
    TAG_LOOPS_FRAME, /* precedes the frame that the innermost loop is running */
    TAG_OTHER_STACK, /* the frames that follow have resumed a coroutine, and their loops are on other stacks
                      */
    TAG_END,         /* the list has reached the thread's first frame */
    /* These two are made by the joining. */
    TAG_OWN_MISSING,
    TAG_NATIVE_MISSING,
};

/* Of the innermost loop. */
enum loop_state {
    LOOP_UNKNOWN,
    LOOP_BUSY,     /* a TAG_LOOPS_FRAME shows with which run */
    LOOP_FINISHED, /* its run has been unlinked, and it has yet to return */
};

#define TAG_VALUE_BITS 48
#define TAG_VALUE_MASK ((1ULL << TAG_VALUE_BITS) - 1)

static inline __u64 word_tagged(__u64 interpreter, __u64 tag, __u64 value)
{
    return word_make(WORD_INTERPRETER, interpreter << 56 | tag << TAG_VALUE_BITS | (value & TAG_VALUE_MASK));
}

static inline __u32 word_interpreter(__u64 word)
{
    return word >> 56 & 15;
}

static inline __u32 word_tag(__u64 word)
{
    return word >> TAG_VALUE_BITS & 255;
}

#define INTERPRETER_SEGMENTS 4
#define INTERPRETER_OWN_BYTES 128

/* For a file that holds an interpreter. It serves every process that maps the file. */
struct interpreter_layout {
    __u64 interpreter; /* enum interpreter */
    /* Those with code, in order. Unused ones begin at the greatest offset. */
    struct {
        __u64 file_offset;
        __u64 address_less_offset;
    } segments[INTERPRETER_SEGMENTS];
    struct unwind_rule loop_rule;                /* the one that holds in most of its loop's code */
    _Alignas(8) __u8 own[INTERPRETER_OWN_BYTES]; /* only the interpreter's step knows what they mean */
};

/* What the dynamic linker added to the file's addresses, from where one of its offsets is mapped. */
static inline __attribute__((always_inline)) __u64 interpreter_bias(const struct interpreter_layout *layout,
                                                                    __u64 address, __u64 offset)
{
    __u64 address_less_offset = 0;
    for (__u32 i = 0; i < INTERPRETER_SEGMENTS; i++) {
        if (layout->segments[i].file_offset <= offset)
            address_less_offset = layout->segments[i].address_less_offset;
    }
    return address - offset - address_less_offset;
}

enum description_piece {
    PIECE_NAME,
    PIECE_FILE,
    PIECE_LINES,
    PIECES,
};

/* What names a function, copied from the process at the first sample that meets it. So the name holds though
 * the function is freed or the process exits. The pieces follow, each in a room of its own. */
struct description {
    __u64 facts; /* the interpreter's own */
    __u32 sizes[PIECES];
    __u32 room_bytes; /* of all pieces */
};

#define DESCRIPTION_MOST_ROOM_BYTES (64U << 10)

static inline __u32 piece_start(__u32 room_bytes, __u32 piece)
{
    return room_bytes / 8 *
           (piece == PIECE_NAME    ? 0
            : piece == PIECE_FILE  ? 1
            : piece == PIECE_LINES ? 3
                                   : 8);
}

static inline __u32 piece_room(__u32 room_bytes, __u32 piece)
{
    return piece_start(room_bytes, piece + 1) - piece_start(room_bytes, piece);
}

/* What a step has found out, such as where a thread's state is, for later walks. */
struct heap_note {
    __u64 check; /* the key XOR the value, which one that two CPUs are writing will not match */
    __u64 value;
};

#define HEAP_NOTES 32768

static inline struct heap_note heap_note_of(__u64 key, __u64 value)
{
    return (struct heap_note){key ^ value, value};
}

static inline __u64 heap_note_value(const volatile struct heap_note *note, __u64 key)
{
    __u64 value = note->value;
    return (note->check ^ value) == key ? value : 0;
}
