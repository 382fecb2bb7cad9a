/* Where one build of Ruby keeps what a walk reads. Members are named as in Ruby's sources, and hold offsets
 * in bytes. */
#pragma once

#include "include/runtime/interpreter.h"

/* These are the same in all versions. */
enum ruby_offset {
    VM_RACTORS = 8, /* the head of their list */
    VM_MAIN_RACTOR = 32,
    VM_MAIN_THREAD = 40,
    LIST_NEXT = 0,
    LIST_PREV = 8,
    /* A thread begins with its link in its ractor's list. */
    RB_THREAD_RACTOR = 24,
    RB_THREAD_VM = 32,
    /* The thread that has a ractor's GVL, from the head of that list. From 3.3 a mutex comes first. */
    THREADS_HOLDER = 32,
    EC_VM_STACK = 0,
    EC_VM_STACK_SIZE = 8,
    EC_CFP = 16,
    EC_THREAD_PTR = 48,
    MACHINE_STACK_MAXSIZE = 16, /* from stack_start */
    CFP_PC = 0,
    CFP_ISEQ = 16,
    CFP_EP = 32,
    /* From two words below an environment pointer. */
    ENV_ME_CREF = 0,
    ENV_SPECVAL = 8,
    ENV_FLAGS = 16,
    ISEQ_BODY = 16,
    BODY_ISEQ_SIZE = 4,
    BODY_ISEQ_ENCODED = 8,
    BODY_PATHOBJ = 64,
    BODY_LABEL = 80,
    /* From a body's insns_info. */
    INSNS_INFO_SIZE = 16,
    INSNS_INFO_INDEX = 24,
    INSN_INFO_BYTES = 12, /* of an entry, which begins with its line */
    SVAR_CREF_OR_ME = 8,
    ME_DEF = 16,
    ME_OWNER = 32,
    DEF_ORIGINAL_ID = 32,
    SYMBOLS_IDS = 16,
    RBASIC_KLASS = 8,
    RSTRING_LENGTH = 16,
    RSTRING_POINTER = 24,
    RARRAY_LENGTH = 16,
    RARRAY_EMBEDDED = 16,
    RARRAY_POINTER = 32,
};

struct ruby_layout {
    /* The linker's addresses of ruby_current_vm_ptr, ruby_global_symbols and rb_cBasicObject. The last two
     * are 0 where they are not known. */
    __u64 vm_pointer;
    __u64 symbols;
    __u64 basic_object;
    __u64 loop_start, loop_end;   /* likewise, around the loop and its core */
    __u16 vm_pointer_is_indirect; /* it is that of its entry in the global offset table */
    __u16 version;                /* as by RUBY_VERSION */
    __u16 control_frame_bytes;
    __u16 stack_start; /* in an execution context */
    __u16 insns_info;  /* in a body */
    struct {
        __u16 objspace; /* 0 if it is not known */
        __u16 shape_list;
    } vm;
    __u16 gc_flags; /* in the objspace */
    struct {
        __u16 ec;
        __u16 ready_node; /* its link among those that wait for the GVL */
    } thread;
    struct {
        __u16 singleton_flag;
        __u16 classpath, attached_object; /* before 3.3 these are hidden instance variables */
    } class;
};
_Static_assert(sizeof(struct ruby_layout) <= INTERPRETER_OWN_BYTES, "it is published there");

#define RUBY_VERSION(major, minor) ((major)*100 + (minor))

/* A position is a line, or 0. So a description has no table of lines, and that piece holds the name of the
 * method's class. */
#define PIECE_RUBY_CLASS PIECE_LINES

/* A description's facts. The last two describe no function, but what the thread is doing. */
enum ruby_fact {
    RUBY_IS_SINGLETON = 1, /* the method is the class's own, not its instances' */
    RUBY_IS_C_METHOD = 2,
    RUBY_IS_RESCUE = 4, /* a `rescue` or `ensure` that stands for the frame in which it lies */
    RUBY_WAITS_FOR_GVL = 8,
    RUBY_COLLECTS = 16,
};
