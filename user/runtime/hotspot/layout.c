#include "runtime/hotspot/layout.h"

#include <string.h>

#include "runtime/hotspot/fields.h"

enum {
    MAX_CODELETS = 1024,
    WELL_KNOWN_CLASSES_SEARCHED = 32
};

static uint64_t interpreter_queue(const struct vm *vm)
{
    return vm_pointer(vm, vm->schema.interpreter.queue);
}

/* The last codelets to be generated are the deoptimization entries, or in JDK 8 the bytecodes. */
bool layout_is_settled(const struct vm *vm)
{
    const struct vm_schema *s = &vm->schema;
    uint64_t codelet = vm_pointer(vm, interpreter_queue(vm) + s->interpreter.buffer);
    uint64_t end = codelet + (uint32_t)vm_int(vm, interpreter_queue(vm) + s->interpreter.end);
    for (int i = 0; i < MAX_CODELETS && codelet < end; i++) {
        uint64_t next = codelet + (uint32_t)vm_int(vm, codelet + s->interpreter.codelet_size);
        if (next >= end) {
            g_autofree char *name = vm_c_string(vm, codelet + s->interpreter.codelet_name);
            return vm->version == 8 ? vm_int(vm, codelet + s->interpreter.codelet_bytecode) > 0
                                    : g_strcmp0(name, "deoptimization entry points") == 0;
        }
        codelet = next;
    }
    return false;
}

static bool add_heap(const struct vm *vm, uint64_t heap, struct jvm_code_heap *out, struct jvm_layout *layout)
{
    const struct vm_schema *s = &vm->schema;
    out->low = vm_pointer(vm, heap + s->cache.memory + s->cache.space_low);
    out->high = vm_pointer(vm, heap + s->cache.memory + s->cache.space_high);
    out->segment_map = vm_pointer(vm, heap + s->cache.segment_map + s->cache.space_low);
    layout->segment_shift = (uint8_t)vm_int(vm, heap + s->cache.segment_shift);
    layout->code_low = MIN(layout->code_low, out->low);
    layout->code_high = MAX(layout->code_high, out->high);
    return out->low && out->low < out->high && out->segment_map && layout->segment_shift < 16;
}

static bool add_heaps(const struct vm *vm, struct jvm_layout *layout)
{
    const struct vm_schema *s = &vm->schema;
    uint64_t array = s->cache.one_heap;
    int32_t count = 1;
    if (vm_has(s->cache.heaps)) {
        array = vm_pointer(vm, vm_pointer(vm, s->cache.heaps) + s->cache.array_data);
        count = vm_int(vm, vm_pointer(vm, s->cache.heaps) + s->cache.array_length);
    }
    if (count < 1 || count > JVM_MAX_CODE_HEAPS)
        return false;
    layout->code_low = UINT64_MAX;
    for (int64_t i = 0; i < count; i++) {
        if (!add_heap(vm, vm_pointer(vm, array + 8 * i), &layout->heaps[i], layout))
            return false;
    }
    return layout->code_high - layout->code_low <= UINT64_C(1) << JVM_PC_BITS;
}

/* The tables say nothing of these. */
static void add_machine_facts(const struct vm *vm, struct jvm_layout *layout)
{
#ifdef __aarch64__
    layout->bytecode_slot = vm->version == 8 ? 7 : 9;
    layout->sender_register = vm->version >= 20 ? 19 : 13;
    layout->reference_shift = 16;
#else
    layout->bytecode_slot = vm->version == 8 ? 7 : 8;
    layout->sender_register = 13;
#endif
}

static void add_references(const struct vm *vm, struct jvm_layout *layout)
{
    const struct vm_schema *s = &vm->schema;
    bool generational = vm_has(s->oop.z_generational) ? vm_integer(vm, s->oop.z_generational, 1)
                                                      : vm_has(s->oop.z_load_shift);
    if (vm_integer(vm, s->flag.compressed_oops, 1)) {
        layout->reference = JVM_REFERENCE_COMPRESSED;
        layout->reference_base = vm_pointer(vm, s->oop.base);
        layout->reference_shift = vm_int(vm, s->oop.shift) & 63;
    } else if (vm_integer(vm, s->flag.zgc, 1) && generational) {
        layout->reference = JVM_REFERENCE_COLORED;
    }
}

static void add_offsets(const struct vm_schema *s, struct jvm_layout *layout)
{
    layout->block_bytes = s->cache.block_size;
    layout->block_used = s->cache.block_used;
    layout->blob_name = s->blob.name;
    layout->blob_size = s->blob.size;
    layout->blob_header_size = s->blob.header_size;
    layout->blob_frame_size = s->blob.frame_size;
    layout->blob_frame_complete = s->blob.frame_complete;
    layout->code_is_pointer = vm_has(s->blob.code_begin);
    layout->blob_code = layout->code_is_pointer ? s->blob.code_begin : s->blob.code_offset;

    layout->nmethod_bytes = s->nmethod.size;
    layout->nmethod_compile_id = s->nmethod.compile_id;
    layout->nmethod_original_pc = s->nmethod.original_pc;
    layout->deopt_is_pointer = vm_has(s->nmethod.deopt_begin);
    layout->nmethod_deopt = layout->deopt_is_pointer ? s->nmethod.deopt_begin : s->nmethod.deopt_offset;
    layout->nmethod_handle_deopt =
        vm_has(s->nmethod.handle_deopt) ? s->nmethod.handle_deopt : layout->nmethod_deopt;
    layout->nmethod_osr_entry = s->nmethod.osr_entry;
    layout->nmethod_stubs = s->nmethod.stubs;

    layout->method_body = s->method.body;
    layout->body_bytes = s->method.body_size;
    layout->body_pool = s->method.pool;
    layout->body_code_size = s->method.code_size;
    layout->body_name = s->method.name;
    layout->body_signature = s->method.signature;
    layout->pool_holder = s->pool.holder;
    layout->class_name = s->klass.name;
    layout->thread_poll_pc = vm_has(s->thread.poll_pc) ? s->thread.poll_pc : 0;
    /* The reference count, which changes, is the lower half. */
    layout->symbol_hash = vm_has(s->symbol.hash) ? s->symbol.hash : s->symbol.hash_and_count + 2;
}

bool layout_build(const struct vm *vm, struct jvm_layout *layout, GError **error)
{
    const struct vm_schema *s = &vm->schema;
    memset(layout, 0, sizeof *layout);
    if (!add_heaps(vm, layout))
        return fail(error, "its code heaps are not as expected");
    if (s->cache.block_size + s->nmethod.size > JVM_MAX_HEADER_BYTES ||
        s->method.body_size > JVM_MAX_BODY_BYTES)
        return fail(error, "its structures are larger than expected");

    layout->interpreter_low = vm_pointer(vm, interpreter_queue(vm) + s->interpreter.buffer);
    /* Later than JDK 8, the unused end of the buffer is given back for other code. */
    uint64_t extent = vm->version == 8 ? s->interpreter.limit : s->interpreter.end;
    layout->interpreter_high = layout->interpreter_low + (uint32_t)vm_int(vm, interpreter_queue(vm) + extent);
    layout->call_stub_return = vm_pointer(vm, s->cache.call_stub_return);
    if (layout->interpreter_low < layout->code_low || layout->interpreter_high > layout->code_high ||
        layout->call_stub_return < layout->code_low || layout->call_stub_return > layout->code_high)
        return fail(error, "its interpreter lies outside its code heaps");

    add_machine_facts(vm, layout);
    add_references(vm, layout);
    add_offsets(s, layout);
    return true;
}

/* The tables name only some entries of the array of well-known classes. These two follow Thread closely. */
static uint64_t well_known_class(const struct vm *vm, const char *name)
{
    for (uint64_t i = 0; i < WELL_KNOWN_CLASSES_SEARCHED; i++) {
        uint64_t klass = vm_pointer(vm, vm->schema.klass.thread + 8 * i);
        g_autofree char *found = vm_symbol(vm, vm_pointer(vm, klass + vm->schema.klass.name));
        if (g_strcmp0(found, name) == 0)
            return klass;
    }
    return 0;
}

bool layout_add_continuations(const struct vm *vm, struct jvm_layout *layout)
{
    uint64_t chunk = well_known_class(vm, "jdk/internal/vm/StackChunk");
    if (!chunk)
        return false;
    layout->chunk_parent = field_offset(vm, chunk, "parent");
    layout->chunk_continuation = field_offset(vm, chunk, "cont");
    layout->chunk_sp = field_offset(vm, chunk, "sp");
    layout->chunk_argument_words = field_offset(vm, chunk, "argsize");
    layout->chunk_end = field_offset(vm, chunk, layout->chunk_argument_words ? "size" : "bottom");
    /* An instance's size, with flags in the low bits. The frames follow the fields. */
    layout->chunk_stack = vm_int(vm, chunk + vm->schema.klass.layout) & ~7;
    if (layout->chunk_parent && layout->chunk_continuation && layout->chunk_sp && layout->chunk_end)
        layout->continuation_tail =
            field_offset(vm, well_known_class(vm, "jdk/internal/vm/Continuation"), "tail");
    return true;
}
