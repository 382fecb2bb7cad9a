/* Where one build of CPython keeps what a walk reads. Members are named as in CPython's headers, and hold
 * offsets in bytes. */
#pragma once

#include "include/runtime/interpreter.h"

/* The most that is read of one object. */
#define CPYTHON_COPY_BYTES 256

/* How a thread's frames are kept. */
enum cpython_frames {
    FRAMES_ARE_OBJECTS, /* to 3.10: each has a call of the loop to itself */
    FRAMES_BY_CFRAME,   /* 3.11 and 3.12: each call of the loop has a _PyCFrame on its stack */
    FRAMES_WITH_SHIMS,  /* from 3.13: each call of the loop links in a frame that lies on its stack */
};

/* Values of a frame's `owner`. From the second on it is a shim, which 3.12 has too. */
#define OWNED_BY_GENERATOR 1
#define OWNED_BY_LOOP 3

/* The same in all versions. */
#define THREAD_PREV 0
#define THREAD_NEXT 8
#define CODE_ARRAY_ENTRIES 8
#define MAIN_INTERPRETER_AFTER_HEAD 8
#define TYPE_NAME_AFTER_HEAD 8

struct cpython_layout {
    /* The linker's addresses of _PyRuntime.interpreters.head and of PyCode_Type. */
    __u64 interpreters_head;
    __u64 code_type;
    __u16 minor_version;
    __u16 frames;       /* enum cpython_frames */
    __u16 object_bytes; /* PyObject, which ends with the type */
    struct {
        __u16 next, threads_head;
        __u16 gil; /* from 3.12, a pointer to it; else 0 */
    } interpreter;
    struct {
        __u16 after_head; /* to 3.11 it lies in _PyRuntime, this far after interpreters.head */
        __u16 last_holder, locked, cond;
    } gil;
    struct {
        __u16 thread_id;
        __u16 native_thread_id; /* from 3.11; else 0 */
        __u16 frame;            /* for FRAMES_BY_CFRAME, its place in the _PyCFrame */
        __u16 cframe;
        __u16 previous_cframe;
    } thread;
    struct {
        __u16 bytes, previous, code, position, owner;
        __u16 tlbc_index;    /* 0 unless threads have their own copies of bytecode */
        __u16 gen, stacktop; /* in 3.9, and in 3.10 with f_stackdepth for the second; else 0 */
    } frame;
    struct {
        __u16 bytes; /* up to the bytecode, if it holds that */
        __u16 name, filename, linetable, firstlineno, firsttraceable, tlbc;
    } code;
    struct {
        __u16 ascii_bytes, compact_bytes; /* of the two heads that characters follow */
        __u16 kind_shift;                 /* in `state`: three bits of width, then `compact`, then `ascii` */
    } string;
};
_Static_assert(sizeof(struct cpython_layout) <= INTERPRETER_OWN_BYTES, "it is published there");

/* A description's facts. A width is that of a string's characters, in bytes; 0 for a piece that is unread. */
union cpython_facts {
    __u64 word;
    struct {
        __s32 first_line;
        __u8 minor_version;
        __u8 widths[PIECES];
    };
};
