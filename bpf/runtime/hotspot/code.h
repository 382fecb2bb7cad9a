/* HotSpot's code cache as the walker sees it: finding blobs, and moving to a caller once it looks right. */
#pragma once

#include "bpf/unwind/native.h"

/* No method's frame, with its 65,535 locals and as many operands, is larger. */
#define LARGEST_JAVA_FRAME_BYTES (1 << 20)
#define SMALLEST_BLOCK_BYTES 128

/* An interpreted frame, in bytes below its fp. The saved fp and the return address lie as in a C frame. */
#define SLOT_SENDER_SP 8 /* the caller's sp before room was made for locals */
#define SLOT_LAST_SP 16  /* the operand stack's top during a call to Java, and otherwise 0 */
#define SLOT_METHOD 24

/* The first eight characters of blobs' names, as little-endian words. */
#define NAME_ADAPTERS 0x204932432f433249ULL        /* "I2C/C2I " */
#define NAME_HANDLE_ADAPTERS 0x6148646f6874654dULL /* "MethodHa" */
#define NAME_VTABLE_STUBS 0x6320656c62617476ULL    /* "vtable c" */
#define NAME_INLINE_CACHES 0x6143656e696c6e49ULL   /* "InlineCa" */
#define NAME_FIELD_GETTER 0x747361665f696e6aULL    /* "jni_fast" */
#define NAME_UPCALL 0x735f6c6c61637075ULL          /* "upcall_s" */
#define NAME_SAFEPOINT 0x6e696f7065666153ULL       /* "Safepoin" */
#define NAME_DEOPTIMIZATION 0x696d6974706f6544ULL  /* "Deoptimi" */
#define NAME_UNCOMMON_TRAP 0x6e6f6d6d6f636e55ULL   /* "Uncommon" */

/* How an unsettled compiled frame was left. 0 means that it was not. */
enum {
    LEFT_BODY = 1,
    LEFT_OUTSIDE_BODY,
};

/* Eight bytes from anywhere, or 0. */
WALK_INLINE __u64 jvm_word(struct walk *walk, __u64 address)
{
    __u64 word;
    return walk_read(walk, address, &word, sizeof(word)) ? word : 0;
}

/* The bytes at an offset of hotspot.header; cast the result to the field's type. */
WALK_INLINE __u64 header_field(const struct walk *walk, __u64 offset)
{
    __u64 index = offset / 8;
    OPAQUE(index);
    return walk->hotspot.header[index & (JVM_MAX_HEADER_BYTES / 8 - 1)] >> (offset % 8 * 8);
}

WALK_INLINE __u64 blob_field(const struct walk *walk, __u64 offset)
{
    return header_field(walk, walk->hotspot.layout.block_bytes + offset);
}

WALK_INLINE bool read_header(struct walk *walk, __u64 address, __u64 size)
{
    OPAQUE(size);
    return size <= JVM_MAX_HEADER_BYTES && walk_read(walk, address, walk->hotspot.header, (__u32)size);
}

WALK_INLINE bool in_code_cache(const struct walk *walk, __u64 address)
{
    return address >= walk->hotspot.layout.code_low && address < walk->hotspot.layout.code_high;
}

WALK_INLINE bool in_interpreter(const struct walk *walk, __u64 address)
{
    return address >= walk->hotspot.layout.interpreter_low && address < walk->hotspot.layout.interpreter_high;
}

WALK_INLINE bool in_libjvm(const struct walk *walk, __u64 address)
{
    return address >= walk->hotspot.layout.library_low && address < walk->hotspot.layout.library_high;
}

WALK_INLINE bool in_method_body(const struct walk *walk, __u64 address)
{
    return address >= walk->hotspot.blob.code && address <= walk->hotspot.blob.stubs;
}

/* Whether the address is at most `bytes` above the current sp. */
WALK_INLINE bool within(const struct walk *walk, __u64 address, __u64 bytes)
{
    return address - walk->sp <= bytes;
}

/* A register that calls preserve. Nothing says where a stub has saved one, so under a stub this is the
 * thread's present value, which the caller must check. */
WALK_INLINE __u64 preserved_register(struct walk *walk, __u64 number)
{
    __u64 value = rule_register(walk, number, 0);
    return value ? value : walk->registers.general[number];
}

WALK_INLINE bool is_calling_java(const struct walk *walk)
{
    return !walk->interrupted && walk->sp == walk->hotspot.calling_sp;
}

/* The block of the code heap that holds the address, or 0. */
WALK_INLINE __u64 find_block(struct walk *walk, __u64 address)
{
    const struct jvm_layout *layout = &walk->hotspot.layout;
    __u64 low = 0, map = 0;
    for (__u32 i = 0; i < JVM_MAX_CODE_HEAPS; i++) {
        if (address >= layout->heaps[i].low && address < layout->heaps[i].high) {
            low = layout->heaps[i].low;
            map = layout->heaps[i].segment_map;
        }
    }
    __u64 segment = (address - low) >> layout->segment_shift;
    for (__u32 hop = 0; map && hop < JVM_MAX_SEGMENT_HOPS; hop++) {
        __u8 back;
        if (!walk_read(walk, map + segment, &back, 1) || back == JVM_FREE_SEGMENT)
            return 0;
        if (back == 0)
            return low + (segment << layout->segment_shift);
        segment -= back;
    }
    return 0;
}

WALK_INLINE void describe_nmethod(struct walk *walk, struct hotspot_blob *blob)
{
    const struct jvm_layout *layout = &walk->hotspot.layout;
    blob->compile_id = (__u32)blob_field(walk, layout->nmethod_compile_id);
    blob->osr_entry = blob_field(walk, layout->nmethod_osr_entry);
    blob->stubs = blob->start + (__u32)blob_field(walk, layout->nmethod_stubs);
    blob->original_pc_slot = (__u32)blob_field(walk, layout->nmethod_original_pc);
    blob->deopt_handlers[0] = blob_field(walk, layout->nmethod_deopt);
    blob->deopt_handlers[1] = blob_field(walk, layout->nmethod_handle_deopt);
    if (!layout->deopt_is_pointer) {
        blob->deopt_handlers[0] = blob->start + (__u32)blob->deopt_handlers[0];
        blob->deopt_handlers[1] = blob->start + (__u32)blob->deopt_handlers[1];
    }
}

WALK_INLINE void describe_blob(struct walk *walk, struct hotspot_blob *blob)
{
    const struct jvm_layout *layout = &walk->hotspot.layout;
    blob->end = blob->start + (__u32)blob_field(walk, layout->blob_size);
    blob->name = blob_field(walk, layout->blob_name);
    blob->code = blob_field(walk, layout->blob_code);
    if (!layout->code_is_pointer)
        blob->code = blob->start + (__u32)blob->code;
    blob->body = blob->code + (__u64)(__s16)blob_field(walk, layout->blob_frame_complete);
    __u64 frame_bytes = (__u64)(__u32)blob_field(walk, layout->blob_frame_size) * 8;
    blob->frame_bytes = frame_bytes <= LARGEST_JAVA_FRAME_BYTES ? frame_bytes : 0;
    blob->is_nmethod = (__u16)blob_field(walk, layout->blob_header_size) == layout->nmethod_bytes;
    describe_nmethod(walk, blob);
}

/* Makes hotspot.blob the one whose code holds the address; nonzero if there is one. */
WALK_FUNCTION(int, hotspot_find_blob, struct walk *walk, __u64 address)
{
    if (!walk)
        return 0;
    const struct jvm_layout *layout = &walk->hotspot.layout;
    struct hotspot_blob *blob = &walk->hotspot.blob;
    if (address >= blob->code && address < blob->end)
        return 1;
    __u64 block = find_block(walk, address);
    /* A small stub may be the last thing before memory that is not committed. */
    if (!block || (!read_header(walk, block, layout->block_bytes + layout->nmethod_bytes) &&
                   !read_header(walk, block, SMALLEST_BLOCK_BYTES)))
        return 0;
    if (!(__u8)header_field(walk, layout->block_used))
        return 0;
    blob->start = block + layout->block_bytes;
    describe_blob(walk, blob);
    return address >= blob->code && address < blob->end;
}

/* Whether the code is that to which a virtual thread returns when its next frame is still in the heap. */
WALK_INLINE bool arch_is_return_barrier(__u64 instructions);

WALK_INLINE bool is_return_barrier(struct walk *walk, __u64 address)
{
    return walk->hotspot.layout.continuation_tail && arch_is_return_barrier(jvm_word(walk, address));
}

/* Whether a frame of Java's, with these registers, could be the caller. The frames of the interpreter and of
 * the stubs that call Java rest on fp alone and compiled ones on sp alone, so the other may be anything.
 * Replaces hotspot.blob. */
WALK_INLINE bool is_java_caller(struct walk *walk, __u64 pc, __u64 sp, __u64 fp)
{
    if (!in_code_cache(walk, pc))
        return false;
    bool could_be_frame = within(walk, fp, LARGEST_JAVA_FRAME_BYTES) && fp % 8 == 0;
    if (in_interpreter(walk, pc) || pc == walk->hotspot.layout.call_stub_return)
        return could_be_frame;
    if (!within(walk, sp, LARGEST_JAVA_FRAME_BYTES) || !hotspot_find_blob(walk, pc))
        return false;
    if (!walk->hotspot.blob.is_nmethod)
        return jvm_word(walk, walk->hotspot.blob.name) == NAME_UPCALL ? could_be_frame
                                                                      : is_return_barrier(walk, pc);
    __u64 next = walk_stack_word(walk, sp + walk->hotspot.blob.frame_bytes - 8);
    return sp % 16 == 0 && walk->hotspot.blob.frame_bytes && in_code_cache(walk, arch_code_address(next));
}

/* Moves to a caller that has called a Java method. */
WALK_INLINE void return_from_java(struct walk *walk, __u64 return_address, __u64 sp, __u64 fp)
{
    walk->fp = fp;
    walk->hotspot.calling_sp = sp;
    walk_return_to(walk, return_address, sp);
}

/* The same, if the caller looks right; nonzero if so. */
WALK_FUNCTION(int, hotspot_try_caller, struct walk *walk, __u64 return_address, __u64 sp, __u64 fp)
{
    if (!walk || !is_java_caller(walk, arch_code_address(return_address), sp, fp))
        return 0;
    return_from_java(walk, return_address, sp, fp);
    return 1;
}

/* For a caller whose fp is still in the register. */
WALK_INLINE bool try_return(struct walk *walk, __u64 return_address, __u64 sp)
{
    return hotspot_try_caller(walk, return_address, sp, walk->fp) != 0;
}

/* For a frame that ends at `sp` with the saved fp and the return address. */
WALK_INLINE bool try_frame_ending(struct walk *walk, __u64 sp)
{
    __u64 fp = walk_stack_word(walk, sp - 16);
    return hotspot_try_caller(walk, walk_stack_word(walk, sp - 8), sp, fp) != 0;
}

/* These two are for where the code leaves no doubt, and the caller may be of any kind. */
WALK_INLINE bool leave_frame_ending(struct walk *walk, __u64 sp)
{
    walk->fp = walk_stack_word(walk, sp - 16);
    walk_return_to(walk, walk_stack_word(walk, sp - 8), sp);
    return true;
}

WALK_INLINE bool leave_frameless(struct walk *walk, __u64 return_address, __u64 sp)
{
    walk_return_to(walk, return_address, sp);
    return true;
}
