#include "runtime/hotspot/vm.h"

#include <string.h>

struct binding {
    size_t member;
    bool needed;
    const char *keys;
};

#define NEED(member, keys)                                                                                   \
    {                                                                                                        \
        offsetof(struct vm_schema, member), true, keys                                                       \
    }
#define WANT(member, keys)                                                                                   \
    {                                                                                                        \
        offsetof(struct vm_schema, member), false, keys                                                      \
    }
#define WELL_KNOWN(name)                                                                                     \
    "vmClasses::_klasses[static_cast<int>(vmClassID::" name "_klass_knum)]|"                                 \
    "SystemDictionary::_well_known_klasses[SystemDictionary::" name "_klass_knum]"

static const struct binding bindings[] = {
    NEED(version.release, "Abstract_VM_Version::_s_vm_release"),
    NEED(version.major, "Abstract_VM_Version::_vm_major_version"),
    WANT(version.security, "Abstract_VM_Version::_vm_security_version"),

    NEED(flag.compressed_oops, "-XX:UseCompressedOops"),
    WANT(flag.compressed_classes, "-XX:UseCompressedClassPointers"),
    WANT(flag.compact_headers, "-XX:UseCompactObjectHeaders"),
    WANT(flag.zgc, "-XX:UseZGC"),
    WANT(flag.shenandoah, "-XX:UseShenandoahGC"),
    WANT(flag.debug_non_safepoints, "-XX:DebugNonSafepoints"),
    WANT(flag.counters, "-XX:UsePerfData"),
    WANT(flag.tlabs, "-XX:UseTLAB"),

    WANT(cache.one_heap, "CodeCache::_heap"),
    WANT(cache.heaps, "CodeCache::_heaps"),
    NEED(cache.array_length, "GrowableArrayBase::_len|GenericGrowableArray::_len"),
    NEED(cache.array_data, "GrowableArray<int>::_data"),
    NEED(cache.call_stub_return, "StubRoutines::_call_stub_return_address"),
    NEED(cache.memory, "CodeHeap::_memory"),
    NEED(cache.segment_map, "CodeHeap::_segmap"),
    NEED(cache.segment_shift, "CodeHeap::_log2_segment_size"),
    NEED(cache.space_low, "VirtualSpace::_low_boundary"),
    NEED(cache.space_high, "VirtualSpace::_high_boundary"),
    NEED(cache.block_size, "sizeof HeapBlock"),
    NEED(cache.block_used, "HeapBlock::Header::_used"),

    NEED(blob.name, "CodeBlob::_name"),
    NEED(blob.size, "CodeBlob::_size"),
    NEED(blob.header_size, "CodeBlob::_header_size"),
    NEED(blob.frame_size, "CodeBlob::_frame_size"),
    NEED(blob.frame_complete, "CodeBlob::_frame_complete_offset"),
    WANT(blob.code_begin, "CodeBlob::_code_begin"),
    WANT(blob.code_offset, "CodeBlob::_code_offset"),
    NEED(blob.data_offset, "CodeBlob::_data_offset"),
    WANT(blob.mutable_data, "CodeBlob::_mutable_data"),
    WANT(blob.relocation_size, "CodeBlob::_relocation_size"),

    NEED(nmethod.size, "sizeof nmethod"),
    NEED(nmethod.method, "nmethod::_method|CompiledMethod::_method"),
    NEED(nmethod.compile_id, "nmethod::_compile_id"),
    NEED(nmethod.original_pc, "nmethod::_orig_pc_offset"),
    WANT(nmethod.metadata, "nmethod::_metadata_offset"),
    WANT(nmethod.immutable_data, "nmethod::_immutable_data"),
    WANT(nmethod.dependencies, "nmethod::_dependencies_offset"),
    WANT(nmethod.scopes_begin, "CompiledMethod::_scopes_data_begin"),
    WANT(nmethod.scopes_offset, "nmethod::_scopes_data_offset"),
    NEED(nmethod.pcs, "nmethod::_scopes_pcs_offset"),
    WANT(nmethod.deopt_begin, "CompiledMethod::_deopt_handler_begin"),
    /* Each is where a deoptimized frame returns to. From JDK 26 that is not the handler's first instruction.
     */
    WANT(nmethod.deopt_offset, "nmethod::_deopt_handler_entry_offset|nmethod::_deopt_handler_offset|"
                               "nmethod::_deoptimize_offset"),
    WANT(nmethod.handle_deopt, "CompiledMethod::_deopt_mh_handler_begin|nmethod::_deopt_mh_handler_offset|"
                               "nmethod::_deoptimize_mh_offset"),
    NEED(nmethod.osr_entry, "nmethod::_osr_entry_point"),
    NEED(nmethod.stubs, "nmethod::_stub_offset"),
    NEED(nmethod.pc_size, "sizeof PcDesc"),
    NEED(nmethod.pc_offset, "PcDesc::_pc_offset"),
    NEED(nmethod.pc_scope, "PcDesc::_scope_decode_offset"),

    NEED(interpreter.queue, "AbstractInterpreter::_code"),
    NEED(interpreter.buffer, "StubQueue::_stub_buffer"),
    NEED(interpreter.limit, "StubQueue::_buffer_limit"),
    NEED(interpreter.end, "StubQueue::_queue_end"),
    NEED(interpreter.codelet_size, "InterpreterCodelet::_size"),
    NEED(interpreter.codelet_name, "InterpreterCodelet::_description"),
    NEED(interpreter.codelet_bytecode, "InterpreterCodelet::_bytecode"),

    NEED(method.body, "Method::_constMethod"),
    NEED(method.body_size, "sizeof ConstMethod"),
    NEED(method.pool, "ConstMethod::_constants"),
    NEED(method.code_size, "ConstMethod::_code_size"),
    NEED(method.name, "ConstMethod::_name_index"),
    NEED(method.signature, "ConstMethod::_signature_index"),
    NEED(method.flags, "ConstMethod::_flags|ConstMethod::_flags._flags"),
    NEED(method.has_lines, "ConstMethod::_has_linenumber_table|ConstMethodFlags::_misc_has_linenumber_table"),

    NEED(pool.size, "sizeof ConstantPool"),
    NEED(pool.holder, "ConstantPool::_pool_holder"),
    WANT(pool.source_file, "ConstantPool::_source_file_name_index"),

    NEED(klass.name, "Klass::_name"),
    WANT(klass.pool, "InstanceKlass::_constants"),
    WANT(klass.source_file, "InstanceKlass::_source_file_name_index"),
    WANT(klass.layout, "Klass::_layout_helper"),
    WANT(klass.fields, "InstanceKlass::_fields"),
    WANT(klass.field_count, "InstanceKlass::_java_fields_count"),
    WANT(klass.field_stream, "InstanceKlass::_fieldinfo_stream"),
    WANT(klass.thread, WELL_KNOWN("Thread")),
    WANT(klass.string, WELL_KNOWN("String")),
    WANT(klass.base, "CompressedKlassPointers::_base|CompressedKlassPointers::_narrow_klass._base|"
                     "Universe::_narrow_klass._base"),
    WANT(klass.shift, "CompressedKlassPointers::_shift|CompressedKlassPointers::_narrow_klass._shift|"
                      "Universe::_narrow_klass._shift"),
    WANT(klass.mirrored_offset, "java_lang_Class::_klass_offset"),

    NEED(symbol.length, "Symbol::_length"),
    NEED(symbol.body, "Symbol::_body"),
    WANT(symbol.hash, "Symbol::_identity_hash"),
    WANT(symbol.hash_and_count, "Symbol::_hash_and_refcount"),
    WANT(symbol.well_known, "Symbol::_vm_symbols[0]"),

    WANT(thread.first, "Threads::_thread_list"),
    WANT(thread.next, "JavaThread::_next"),
    WANT(thread.list, "ThreadsSMRSupport::_java_thread_list"),
    WANT(thread.list_length, "ThreadsList::_length"),
    WANT(thread.list_array, "ThreadsList::_threads"),
    WANT(thread.object, "JavaThread::_threadObj"),
    WANT(thread.handle, "OopHandle::_obj"),
    WANT(thread.os_thread, "JavaThread::_osthread|Thread::_osthread"),
    WANT(thread.poll_pc, "JavaThread::_saved_exception_pc"),
    WANT(thread.id, "OSThread::_thread_id"),
    WANT(thread.allocated, "Thread::_allocated_bytes|JavaThread::_allocated_bytes"),
    WANT(thread.tlab, "Thread::_tlab|JavaThread::_tlab"),
    WANT(tlab.start, "ThreadLocalAllocBuffer::_start"),
    WANT(tlab.top, "ThreadLocalAllocBuffer::_top"),

    WANT(thread.virtual_object, "JavaThread::_vthread"),
    WANT(thread.stack_base, "JavaThread::_stack_base|Thread::_stack_base"),
    WANT(thread.stack_size, "JavaThread::_stack_size|Thread::_stack_size"),
    WANT(thread.state, "OSThread::_state"),
    WANT(thread.interrupted, "OSThread::_interrupted"),
    WANT(thread.entered_monitor, "JavaThread::_current_pending_monitor|Thread::_current_pending_monitor"),
    WANT(thread.awaited_monitor, "JavaThread::_current_waiting_monitor|Thread::_current_waiting_monitor"),
    WANT(thread.owner_id, "JavaThread::_monitor_owner_id"),
    WANT(thread.lock_stack, "JavaThread::_lock_stack"),
    WANT(lock_stack.top, "LockStack::_top"),
    WANT(lock_stack.objects, "LockStack::_base[0]"),
    WANT(monitor.object, "ObjectMonitor::_object"),
    WANT(monitor.owner, "ObjectMonitor::_owner"),
    WANT(monitor.stack_locker, "ObjectMonitor::_stack_locker"),

    WANT(oop.base, "CompressedOops::_base|CompressedOops::_narrow_oop._base|Universe::_narrow_oop._base"),
    WANT(oop.shift, "CompressedOops::_shift|CompressedOops::_narrow_oop._shift|Universe::_narrow_oop._shift"),
    WANT(oop.z_generational, "-XX:ZGenerational"),
    WANT(oop.z_load_shift, "ZGlobalsForVMStructs::_ZPointerLoadShift"),

    WANT(heap.instance, "Universe::_collectedHeap"),
    WANT(heap.collections, "CollectedHeap::_total_collections"),
    WANT(counters, "PerfMemory::_prologue"),
};

static bool need_either(uint64_t one, uint64_t other, const char *what, GError **error)
{
    return vm_has(one) || vm_has(other) || fail(error, "its tables do not describe %s", what);
}

bool vm_bind(struct vm *vm, const struct vm_tables *tables, GError **error)
{
    struct vm_schema *s = &vm->schema;
    for (size_t i = 0; i < G_N_ELEMENTS(bindings); i++) {
        uint64_t value = VM_ABSENT;
        if (!vm_tables_find(tables, bindings[i].keys, &value) && bindings[i].needed)
            return fail(error, "its tables do not describe %.*s", (int)strcspn(bindings[i].keys, "|"),
                        bindings[i].keys);
        memcpy((char *)s + bindings[i].member, &value, sizeof value);
    }
    return need_either(s->cache.one_heap, s->cache.heaps, "the code heaps", error) &&
           need_either(s->blob.code_begin, s->blob.code_offset, "where a blob's code starts", error) &&
           need_either(s->nmethod.scopes_begin, s->nmethod.scopes_offset, "scopes", error) &&
           need_either(s->nmethod.metadata, s->blob.mutable_data, "compiled code's metadata", error) &&
           need_either(s->nmethod.dependencies, s->nmethod.immutable_data, "where PcDescs end", error) &&
           need_either(s->nmethod.deopt_begin, s->nmethod.deopt_offset, "deoptimization", error) &&
           need_either(s->symbol.hash, s->symbol.hash_and_count, "a symbol's hash", error);
}

unsigned vm_read_version(const struct vm *vm)
{
    /* Until JDK 9 HotSpot had numbers of its own, and JDK 8's is 25. */
    return vm_has(vm->schema.version.security) ? (unsigned)vm_int(vm, vm->schema.version.major) : 8;
}

uint64_t vm_integer(const struct vm *vm, uint64_t address, size_t width)
{
    uint64_t value = 0;
    return process_memory_read(vm->memory, address, &value, width) ? value : 0;
}

char *vm_symbol(const struct vm *vm, uint64_t symbol)
{
    enum {
        USUAL_BYTES = 128
    };
    uint8_t bytes[USUAL_BYTES];
    struct reader copy =
        reader_over(bytes, process_memory_read_some(vm->memory, symbol, bytes, sizeof bytes));
    size_t length = vm_field(copy, vm->schema.symbol.length, 2);
    reader_seek(&copy, vm->schema.symbol.body);
    if (length && length <= reader_left(&copy))
        return g_strndup((const char *)reader_bytes(&copy, length), length);
    g_autofree char *text = g_malloc0(length + 1);
    if (!length || !process_memory_read(vm->memory, symbol + vm->schema.symbol.body, text, length))
        return NULL;
    return g_steal_pointer(&text);
}

char *vm_pool_symbol(const struct vm *vm, uint64_t pool, uint64_t index)
{
    return index ? vm_symbol(vm, vm_pointer(vm, pool + vm->schema.pool.size + index * 8)) : NULL;
}

char *vm_c_string(const struct vm *vm, uint64_t pointer_address)
{
    char text[256];
    if (!process_memory_read_string(vm->memory, vm_pointer(vm, pointer_address), text, sizeof text))
        return NULL;
    return g_strdup(text);
}

/* Pack200's UNSIGNED5: up to five digits in base 64, of which all but the last are 192 or more. From JDK 20
 * each byte is one higher, to keep zero out of the streams. */
uint32_t vm_stream_integer(struct reader *stream, unsigned version)
{
    uint32_t excluded = version >= 20, sum = 0;
    for (unsigned digit = 0; digit < 5; digit++) {
        uint32_t byte = reader_u8(stream);
        if (byte < excluded)
            stream->failed = true;
        sum += (byte - excluded) << (6 * digit);
        if (byte < 192)
            break;
    }
    return stream->failed ? 0 : sum;
}
