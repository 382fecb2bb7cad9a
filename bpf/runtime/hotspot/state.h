/* What a walk keeps while it is in a JVM's code. */
#pragma once

#include "include/runtime/hotspot/layout.h"

/* A piece of the code cache: a compiled method (an nmethod) or some stubs. */
struct hotspot_blob {
    __u64 start;
    __u64 end;
    __u64 code;
    __u64 name;
    __u64 frame_bytes; /* with the return address; 0 if the code has no frame of a fixed size */
    __u64 body;        /* the first instruction after the prologue */
    __u64 is_nmethod;
    /* The rest is for nmethods. */
    __u64 compile_id;
    __u64 osr_entry;
    __u64 stubs; /* where the trampolines for its calls begin */
    __u64 deopt_handlers[2];
    __u64 original_pc_slot; /* bytes above sp */
};

#if defined(__TARGET_ARCH_arm64) || (!defined(__bpf__) && defined(__aarch64__))
/* The thread as it will be some instructions from now. */
struct hotspot_ahead {
    __u64 pc;
    __u64 sp;
    __u64 fp;
    __u64 highest_sp;
};
#else
#include "bpf/runtime/hotspot/x86_instruction.h"

#define AHEAD_COPY_BYTES 256
#define AHEAD_WRITTEN_WORDS 64

/* Why a look ahead has ended. */
enum ahead_end {
    AHEAD_RUNNING,
    AHEAD_RETURNED,
    AHEAD_JUMPED, /* to other code, or through a register */
    AHEAD_LOST,
};

/* The thread as it will be some instructions from now. A value of 0 is not known. */
struct hotspot_ahead {
    __u64 pc;
    __u64 registers[16]; /* by DWARF number */
    __u64 end;           /* enum ahead_end */
    __u64 code_low;      /* the code to stay in */
    __u64 code_high;
    __u64 loop_end; /* the furthest place from which it has jumped back */
    __u64 highest_sp;
    __u64 frame_record; /* the first value that rbp has been given from rsp */
    struct x86_instruction instruction;
    __u64 copy_start;
    __u8 copy[AHEAD_COPY_BYTES + 8]; /* of the code, so that a word may be read at any offset */

    /* What it will have written to the stack, by the address's low bits. */
    __u64 written_mask;
    __u32 written_addresses[AHEAD_WRITTEN_WORDS];
    __u64 written_values[AHEAD_WRITTEN_WORDS];
};
#endif

struct hotspot_state {
    struct jvm_layout layout;
    struct hotspot_blob blob; /* the last one found */
    __u64 header[JVM_MAX_HEADER_BYTES / 8];
    struct hotspot_ahead ahead;

    /* While walk->sp equals this, the current frame is known to be in the middle of a call to Java. */
    __u64 calling_sp;

    /* The last interpreted method, since recursion and calls within a class are common. */
    __u64 method;
    __u64 bytecodes;
    __u64 bytecode_count;
    __u64 pool;
    __u32 method_fingerprint;
    __u32 class_fingerprint;

    /* A virtual thread's frames in the heap. */
    __u64 chunk; /* 0 while on the thread's own stack */
    __u64 chunk_end;
    __u64 continuation_entry;
};
