/* What the walker must know of one JVM, and how it writes down Java frames. */
#pragma once

#include "include/runtime/layout.h"

/* How a field of a Java object points to another. */
enum jvm_reference {
    JVM_REFERENCE_PLAIN,
    JVM_REFERENCE_COMPRESSED,
    JVM_REFERENCE_COLORED, /* generational ZGC */
};

#define JVM_MAX_CODE_HEAPS 4
/* A code heap's block header and an nmethod's fields fit in this. */
#define JVM_MAX_HEADER_BYTES 512
/* And a ConstMethod's in this. */
#define JVM_MAX_BODY_BYTES 128
/* A segment map's byte says how many segments to go back for the block's start, or that the segment is free.
 */
#define JVM_FREE_SEGMENT 0xff
#define JVM_MAX_SEGMENT_HOPS 96

struct jvm_code_heap {
    __u64 low;
    __u64 high;
    __u64 segment_map;
};

/* Members of 16 bits are byte offsets of HotSpot's fields unless they say otherwise. */
struct jvm_layout {
    struct jvm_code_heap heaps[JVM_MAX_CODE_HEAPS];
    __u64 code_low; /* of all the heaps */
    __u64 code_high;
    __u64 interpreter_low;
    __u64 interpreter_high;
    __u64 call_stub_return;
    __u64 library_low; /* libjvm's code lies between these */
    __u64 library_high;
    __u64 reference_base;

    __u8 reference; /* enum jvm_reference */
    __u8 reference_shift;
    __u8 segment_shift;
    __u8 code_is_pointer;  /* blob_code holds an address rather than an offset from the blob */
    __u8 deopt_is_pointer; /* likewise nmethod_deopt and nmethod_handle_deopt */
    __u8 bytecode_slot;    /* words below an interpreted frame's fp */
    __u8 sender_register;  /* by DWARF number: carries the caller's sp into the interpreter */

    __u16 block_bytes;
    __u16 block_used;
    __u16 blob_name;
    __u16 blob_size;
    __u16 blob_header_size;
    __u16 blob_frame_size;
    __u16 blob_frame_complete;
    __u16 blob_code;
    __u16 nmethod_bytes;
    __u16 nmethod_compile_id;
    __u16 nmethod_original_pc;
    __u16 nmethod_deopt;
    __u16 nmethod_handle_deopt;
    __u16 nmethod_osr_entry;
    __u16 nmethod_stubs;

    __u16 method_body; /* the ConstMethod */
    __u16 body_bytes;  /* its bytecodes follow */
    __u16 body_pool;
    __u16 body_code_size;
    __u16 body_name;
    __u16 body_signature;
    __u16 pool_holder;
    __u16 class_name;
    __u16 symbol_hash;
    __u16 thread_poll_pc; /* where a thread that stops at a safepoint notes its PC; 0 if not known */

    /* Where a virtual thread keeps the frames that are not on its carrier's stack. 0 in a JVM with none. */
    __u16 continuation_tail;
    __u16 chunk_parent;
    __u16 chunk_continuation;
    __u16 chunk_sp;
    __u16 chunk_end;            /* a count of words */
    __u16 chunk_argument_words; /* to take from that count; 0 where there is no such field */
    __u16 chunk_stack;
};
_Static_assert(sizeof(struct jvm_layout) <= LAYOUT_OWN_BYTES, "it travels in a code_layout");

/* Only if walker_of(layout) is WALKER_HOTSPOT. */
static inline const struct jvm_layout *jvm_layout_in(const struct code_layout *layout)
{
    return (const struct jvm_layout *)layout->own;
}

/* A compiled frame is 60 bits: where its PC is in the code cache, and which compilation owned that place. */
#define JVM_PC_BITS 31
#define JVM_COMPILE_ID_MASK ((1U << 27) - 1)
/* The PC is a return address, rather than where the thread was interrupted. */
#define JVM_CALLING (1ULL << 58)
/* The frame is being built or taken down, so no inlined method is running. */
#define JVM_OUTSIDE_BODY (1ULL << 59)

static inline __u64 jvm_compiled_site(__u64 cache_offset, __u32 compile_id)
{
    return cache_offset | (__u64)(compile_id & JVM_COMPILE_ID_MASK) << JVM_PC_BITS;
}

static inline __u64 jvm_site_cache_offset(__u64 site)
{
    return site & ((1ULL << JVM_PC_BITS) - 1);
}

static inline __u32 jvm_site_compile_id(__u64 site)
{
    return (site >> JVM_PC_BITS) & JVM_COMPILE_ID_MASK;
}

/* An interpreted frame is the Method's address, then its fingerprint and the bytecode index. Unloading a
 * class frees that address for another method; the fingerprint, with the random hash of the class's name,
 * differs. */
#define JVM_BYTECODE_BITS 16

static inline __u32 jvm_class_fingerprint(__u64 name_symbol, __u16 name_hash)
{
    return ((name_symbol ^ (__u64)name_hash << 48) * 0x9e3779b97f4a7c15ULL) >> 32;
}

static inline __u32 jvm_method_fingerprint(__u32 of_class, __u16 name, __u16 signature, __u16 code_size)
{
    return of_class ^
           (((name | (__u64)signature << 16 | (__u64)code_size << 32) * 0xbf58476d1ce4e5b9ULL) >> 32);
}

/* A ZGC pointer's low 16 bits are colours. On x86-64 the one bit set of bits 12 to 15 also gives the shift.
 */
static inline __u64 jvm_decode_reference(const struct jvm_layout *layout, __u64 field)
{
    if (layout->reference == JVM_REFERENCE_COMPRESSED)
        return (__u32)field ? layout->reference_base + ((__u64)(__u32)field << layout->reference_shift) : 0;
    if (layout->reference == JVM_REFERENCE_PLAIN)
        return field;
    if (layout->reference_shift)
        return field >> layout->reference_shift;
    return field >> (field & 0x1000 ? 13 : field & 0x2000 ? 14 : field & 0x4000 ? 15 : 16);
}
