/* Where one build of PHP keeps what a walk reads. Members are named as in the Zend Engine's headers, and hold
 * offsets in bytes. */
#pragma once

#include "include/runtime/interpreter.h"

/* The same in all versions. A frame is a zend_execute_data. */
enum {
    PHP_FRAME_OPLINE = 0,
    PHP_FRAME_RETURN_VALUE = 16, /* of a generator's: the generator */
    PHP_FRAME_FUNC = 24,
    PHP_FRAME_THIS = 32,
    PHP_FRAME_CALL_INFO = 40,
    PHP_FRAME_PREV = 48,
    PHP_FUNCTION_NAME = 8,
    PHP_FUNCTION_SCOPE = 16,
    PHP_CLASS_NAME = 8,
    PHP_STRING_TYPE = 4,
    PHP_STRING_HASH = 8,
    PHP_STRING_LEN = 16,
    PHP_STRING_VAL = 24,
    PHP_OPLINE_EXTENDED_VALUE = 20,
    PHP_OPLINE_LINENO = 24,
    PHP_OPLINE_OPCODE = 28,
    PHP_OPLINE_BYTES = 32,
    PHP_GENERATOR_EXECUTE_DATA = 56,
    PHP_GENERATOR_VALUES_TYPE = 144, /* not 0 while it yields from an array or an iterator */
    PHP_GENERATOR_PARENT = 152,      /* the generator that it yields from */
};

enum {
    PHP_INTERNAL_FUNCTION = 1, /* a function's first byte */
    PHP_CALL_CODE = 1 << 16,   /* the frame runs a file or an eval, and no function */
    PHP_CALL_TOP = 1 << 17,    /* C has called it */
    PHP_CALL_GENERATOR = 1 << 24,
    PHP_IS_STRING = 6,
    PHP_STRING_FLAGS = 0x3f0,
    PHP_YIELD_FROM = 166,
    /* From 8.4, the four opcodes that call an internal function with no frame. */
    PHP_FRAMELESS_ICALL_0 = 204,
    PHP_FRAMELESS_ICALL_3 = 207,
};

/* Where the innermost frame's instruction is, while it runs. Its own member is up to date during calls. */
enum php_opline_place {
    PHP_OPLINE_IN_REGISTER, /* the hybrid loop that GCC builds, which has the frame in one too */
    PHP_OPLINE_IN_FRAME,
    PHP_OPLINE_ELSEWHERE,
};

struct php_layout {
    /* The linker's addresses of executor_globals.current_execute_data; and of zend_flf_functions and
     * zend_ce_fiber, or 0. */
    __u64 current_execute_data;
    __u64 frameless_functions;
    __u64 fiber_class;
    /* Where in the file its own copy of pcre2_jit_match lies, if it has one. */
    __u64 pcre_offset;
    __u64 pcre_bytes;
    __u16 opline_place; /* enum php_opline_place */
    __u16 generator_execute_fake;
    __u16 bytes_past_yield; /* before 8.4, a suspended generator is already at its next instruction */
    struct {
        __u16 last, opcodes, filename, line_start;
    } op_array;
};
_Static_assert(sizeof(struct php_layout) <= INTERPRETER_OWN_BYTES, "it is published there");

/* A frame's position is its line, or 0. So a description needs no table, and has the class's name there. Its
 * facts are the function's first line. */
#define PHP_PIECE_CLASS PIECE_LINES
