/* What the files of this folder share: where one HotSpot keeps things, and reads of its memory. Layouts are
 * told apart by which fields exist, since builds of one version differ. */
#pragma once

#include "base/reader.h"
#include "runtime/hotspot/vm_tables.h"

/* The value of a member of vm_schema that this JVM does not have. A read at it fails. */
#define VM_ABSENT (UINT64_C(1) << 63)

/* Offsets of fields, sizes of types, and addresses of static variables. vm.c gives each one's HotSpot name.
 */
struct vm_schema {
    struct {
        uint64_t release, major, security;
    } version;
    struct {
        uint64_t compressed_oops, compressed_classes, compact_headers, zgc, shenandoah, debug_non_safepoints;
        uint64_t counters, tlabs;
    } flag;
    struct {
        uint64_t one_heap, heaps, array_length, array_data, call_stub_return;
        uint64_t memory, segment_map, segment_shift, space_low, space_high, block_size, block_used;
    } cache;
    struct {
        uint64_t name, size, header_size, frame_size, frame_complete, code_begin, code_offset, data_offset;
        uint64_t mutable_data, relocation_size;
    } blob;
    struct {
        uint64_t size, method, compile_id, original_pc, metadata, immutable_data, dependencies;
        uint64_t scopes_begin, scopes_offset, pcs, deopt_begin, deopt_offset, handle_deopt, osr_entry, stubs;
        uint64_t pc_size, pc_offset, pc_scope;
    } nmethod;
    struct {
        uint64_t queue, buffer, limit, end, codelet_size, codelet_name, codelet_bytecode;
    } interpreter;
    struct {
        uint64_t body, body_size, pool, code_size, name, signature, flags, has_lines;
    } method;
    struct {
        uint64_t size, holder, source_file;
    } pool;
    struct {
        uint64_t name, pool, source_file, layout, fields, field_count, field_stream, thread, string;
        uint64_t base, shift, mirrored_offset;
    } klass;
    struct {
        uint64_t length, body, hash, hash_and_count, well_known;
    } symbol;
    struct {
        uint64_t first, next, list, list_length, list_array, object, handle, os_thread, id, poll_pc;
        uint64_t allocated, tlab;
        uint64_t virtual_object, stack_base, stack_size, state, interrupted;
        uint64_t entered_monitor, awaited_monitor, owner_id, lock_stack;
    } thread;
    struct {
        uint64_t object, owner, stack_locker;
    } monitor;
    struct {
        uint64_t top, objects;
    } lock_stack;
    struct {
        uint64_t start, top;
    } tlab;
    struct {
        uint64_t base, shift, z_generational, z_load_shift;
    } oop;
    struct {
        uint64_t instance, collections;
    } heap;
    uint64_t counters;
};

struct vm {
    struct process_memory *memory;
    struct vm_schema schema;
    unsigned version; /* 8, 11, 17... */
};

/* Fills the schema. The error names the first thing that this JVM lacks. */
bool vm_bind(struct vm *vm, const struct vm_tables *tables, GError **error);

/* 0 until the JVM has begun to initialize. */
unsigned vm_read_version(const struct vm *vm);

static inline bool vm_has(uint64_t member)
{
    return member != VM_ABSENT;
}

/* An unsigned integer of 1 to 8 bytes; 0 if it cannot be read, so that a chain of pointers needs one check.
 */
uint64_t vm_integer(const struct vm *vm, uint64_t address, size_t width);

static inline uint64_t vm_pointer(const struct vm *vm, uint64_t address)
{
    return vm_integer(vm, address, 8);
}

static inline int32_t vm_int(const struct vm *vm, uint64_t address)
{
    return (int32_t)vm_integer(vm, address, 4);
}

/* The same of a structure that has been copied. Each read of the JVM is a system call. */
static inline uint64_t vm_field(struct reader copy, uint64_t offset, size_t width)
{
    reader_seek(&copy, offset);
    return reader_le(&copy, width);
}

/* The text of a Symbol, or of the one at an index of a constant pool; NULL if it cannot be read. */
char *vm_symbol(const struct vm *vm, uint64_t symbol);
char *vm_pool_symbol(const struct vm *vm, uint64_t pool, uint64_t index);

/* The short text that the `char *` at this address points to, or NULL. */
char *vm_c_string(const struct vm *vm, uint64_t pointer_address);

/* The next integer of one of HotSpot's compressed streams. */
uint32_t vm_stream_integer(struct reader *stream, unsigned version);
