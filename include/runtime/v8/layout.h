/* Where one build of V8 keeps what a walk reads, and how the walk hands a frame to user space. Members are
 * named as in V8's source. They hold offsets in bytes, unless their comment says otherwise. */
#pragma once

#include "include/runtime/interpreter.h"

/* The same in all versions. */
enum {
    V8_MAP_INSTANCE_TYPE = 12,
    V8_ARRAY_LENGTH = 8,
    V8_ARRAY_DATA = 16,
    V8_STRING_LENGTH = 12,
    V8_STRING_DATA = 16,   /* or the string that this one stands for, or its first half */
    V8_STRING_SECOND = 24, /* or the start of a slice, or an external string's characters */
    V8_SHARED_DATA = 8,
    V8_SCRIPT_SOURCE = 8,
    V8_SCRIPT_NAME = 16,
    V8_SCRIPT_LINE_OFFSET = 24,
    V8_SCRIPT_ID = 64,
    V8_DEBUG_INFO_SCRIPT = 24,
    V8_STREAM_CODE = 8,
    V8_SCOPE_FLAGS = 8,
    V8_SCOPE_LOCAL_COUNT = 24,
    V8_SCOPE_START_POSITION = 32, /* where it comes first */
};

#define V8_NO_SCOPE_TYPE 16

struct v8_layout {
    /* The linker's addresses of Bytecodes::kBytecodeSizes, or 0; and of the end of the file's constants. */
    __u64 bytecode_sizes;
    __u64 constants_end;
    __u16 bytecode_count;
    /* Instance types. Up to V8 10, code holds its own instructions, and `stream` is the same as `code`. */
    struct {
        __u16 shared, script, debug_info, scope_info, bytecode, code, stream;
    } type;
    __u16 function_shared;
    struct {
        __u16 name_or_scope_info, script;
    } shared;
    struct {
        __u16 flags_shift;   /* in bits */
        __u16 variables;     /* the first part that may be absent */
        __u16 counting_type; /* the type of scope that has a count there, or V8_NO_SCOPE_TYPE */
    } scope;
    struct {
        __u16 positions, data;
    } bytecode;
    struct {
        __u16 data, positions, flags, instruction_size;
        __u16 instructions;    /* in its stream */
        __u16 safepoint_count; /* in its table of safepoints */
        __u16 baseline_kind;   /* the kinds after it are optimized */
    } code;
    struct {
        __u16 kind;              /* of its code, or 0 if that is not read */
        __u8 operand_counts[46]; /* by the opcodes of its translations */
    } maglev;
    /* Indices in the deoptimization data. */
    struct {
        __u16 literals, optimization_id, shared, inlining_positions, first_exit;
        __u16 wraps_shared; /* whether `shared` leads there through a wrapper */
    } deoptimization;
};
_Static_assert(sizeof(struct v8_layout) <= INTERPRETER_OWN_BYTES, "it is published there");

/* A description's name and file are each a series of segments: two bytes that hold the size, and this bit
 * unless the characters are Latin-1; then the characters. */
#define V8_SEGMENT_IS_UTF16 0x8000

/* A description's facts. Node's own scripts are constants in its file, which a process seldom has in memory.
 * So user space counts their lines, and is told here where they lie. */
union v8_facts {
    __u64 word;
    struct {
        __u64 source_address : 32; /* the linker's, or 0 */
        __u64 source_file : 28;
        __u64 is_source_utf16 : 1;
        __u64 has_script : 1;
    };
};

enum v8_tier {
    V8_INTERPRETED,
    V8_COMPILED,
    V8_INLINED,
    V8_REGEXP, /* not a function */
};

#define V8_PLACE_LIMIT (1 << 23)

/* What follows a function in a stack. A place is a line, or with a source_address one more than an offset in
 * the source. 0 is not known. */
union v8_position {
    __u64 word;
    struct {
        __u64 place : 23;
        __u64 start : 23; /* the place where an anonymous function begins */
        __u64 tier : 2;   /* enum v8_tier */
    };
};
