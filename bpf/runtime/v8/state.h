/* What a walk keeps while it is among V8's frames. Objects are held as V8 holds them, with their tag. */
#pragma once

#include "bpf/runtime/interpreter.h"
#include "include/runtime/v8/layout.h"

#define V8_COPY_WORDS 16
#define V8_CHUNK_BYTES 512
#define V8_PENDING_STRINGS 8
#define V8_MOST_OPERANDS 6
#define V8_MOST_TRANSLATED_FRAMES 16

/* A flat string, or with no `characters` one of two halves. */
struct v8_string {
    __u64 characters;
    __u64 first, second;
    __u32 length;
    __u32 is_utf16;
};

/* A SharedFunctionInfo. */
struct v8_function {
    __u64 shared;
    __u64 data;
    __u64 name_or_scope_info;
    /* These three are its script's, or 0. */
    __u64 source, file;
    __s64 line_offset;
    /* For notes. They change when the objects move, and when others take their addresses. */
    __u64 key, script_key;
    __u64 id;
    union v8_traits {
        __u64 word;
        struct {
            __u32 start; /* one more than its offset in the source, or 0 */
            __u8 is_anonymous;
            __u8 has_source_in_file;
            __u8 is_known;
        };
    } traits;
};

struct v8_code {
    __u64 start, size;
    __u64 data;      /* for deoptimization, or baseline code's bytecode */
    __u64 positions; /* a table of source positions, or of baseline code's offsets */
    __u64 kind;
    /* From the deoptimization data, or 0. */
    __u64 shared, literals, inlining_positions, optimization_id;
    __u64 first_exit; /* its offset */
};

/* A search in one of the tables that lead to a position. */
struct v8_cursor {
    __u64 next, end;
    __s64 offset, sought_offset;
    __u64 position;
    __u64 bytecode;            /* the address of the next, in a search for baseline code's */
    __u64 widths, entry_bytes; /* in a table of safepoints */
    __u64 has_found;
};

/* The reading of a translation, and the frames that it has given, outermost first. */
struct v8_translation {
    __u64 next, basis; /* the next operation of each; the second may be 0 */
    __u64 matches_left, frames_left;
    __u64 opcode, operands[V8_MOST_OPERANDS];
    __u64 count;
    union v8_translated_frame {
        __u64 word;
        struct {
            __u64 shared : 16; /* this and the next are numbers of literals */
            __u64 bytecode : 16;
            __u64 after_offset : 24;
            __u64 is_interpreted : 1; /* and not a built-in's */
            __u64 is_set : 1;
        };
    } frames[V8_MOST_TRANSLATED_FRAMES];
};

struct v8_state {
    struct v8_layout layout;
    __u64 bias; /* what the dynamic linker added to its file's addresses */
    __u32 file; /* 0 until it has been found */
    __u32 has_fresh_heap;
    __u64 entry_search; /* the next frame that may be the one by which C++ called in */

    /* The frame that walk->fp points at. These are 0 unless it is a JavaScript function's. */
    __u64 frame_shared;
    __u64 frame_bytecode;
    __u64 frame_offset;
    __u32 guesses_left; /* at the address where that frame's own code has got to */

    /* The functions that are still to be pushed: `listed_shared`, and before it any that were inlined. */
    __u32 listed_tier; /* enum v8_tier */
    __u64 listed_shared;
    __u64 listed_position; /* a SourcePosition */
    __u64 leaves_frame;    /* after them */

    struct v8_function function;
    struct v8_code code;
    struct v8_string string;
    struct v8_cursor cursor;
    struct v8_translation translation; /* if it has frames, they are the listed ones */
    /* A search backwards for the head of some code, or forwards for the ends of lines. */
    __u64 scan_next, scan_end, scan_result;
    __u64 counted_bytes; /* of source, in this walk */
    __u64 pending_strings[V8_PENDING_STRINGS];
    __u64 pending_count;

    __u64 copy[V8_COPY_WORDS]; /* of the object in hand */
    union {
        __u64 chunk[V8_CHUNK_BYTES / 8 + 1];
        struct built_description built;
    };
};
_Static_assert(sizeof(struct v8_state) <= ENGINE_STATE_BYTES, "it is kept there");

WALK_INLINE struct v8_state *v8_state(const struct walk *walk)
{
    return (struct v8_state *)walk->engine;
}
