#include "runtime/hotspot/lock_layout.h"

#include "runtime/hotspot/fields.h"

enum {
    FIRST_VERSION_WITH_MONITOR_HANDLES = 16
};

static uint16_t offset_or_zero(uint64_t member)
{
    return vm_has(member) ? (uint16_t)member : 0;
}

static bool describes_locks(const struct vm_schema *s)
{
    const uint64_t needed[] = {
        s->thread.object,          s->thread.os_thread,       s->thread.id,      s->thread.stack_base,
        s->thread.stack_size,      s->thread.entered_monitor, s->monitor.object, s->monitor.owner,
        s->thread.awaited_monitor, s->klass.mirrored_offset,
    };
    for (size_t i = 0; i < G_N_ELEMENTS(needed); i++) {
        if (!vm_has(needed[i]))
            return false;
    }
    return (vm_has(s->thread.state) || vm_has(s->thread.interrupted)) &&
           (vm_has(s->thread.list) || vm_has(s->thread.first));
}

static void add_threads(const struct vm_schema *s, struct jvm_lock_layout *layout)
{
    layout->threads = vm_has(s->thread.list) ? s->thread.list : s->thread.first;
    layout->list_length = offset_or_zero(s->thread.list_length);
    layout->list_array = offset_or_zero(s->thread.list_array);
    layout->object_is_handle = vm_has(s->thread.handle);
    layout->thread.next = offset_or_zero(s->thread.next);
    layout->thread.object = s->thread.object;
    layout->thread.virtual_object = offset_or_zero(s->thread.virtual_object);
    layout->thread.os_thread = s->thread.os_thread;
    layout->thread.stack_base = s->thread.stack_base;
    layout->thread.stack_size = s->thread.stack_size;
    /* JDK 8's tables have only the field that follows it. */
    layout->os_thread_state = vm_has(s->thread.state) ? s->thread.state : s->thread.interrupted - 4;
}

static void add_monitors(const struct vm *vm, struct jvm_lock_layout *layout)
{
    const struct vm_schema *s = &vm->schema;
    layout->thread.entered_monitor = s->thread.entered_monitor;
    layout->thread.awaited_monitor = s->thread.awaited_monitor;
    layout->monitor_is_handle = vm->version >= FIRST_VERSION_WITH_MONITOR_HANDLES;
    layout->monitor_object = s->monitor.object;
    layout->monitor_owner = s->monitor.owner;
}

static void add_classes(const struct vm *vm, struct jvm_lock_layout *layout)
{
    const struct vm_schema *s = &vm->schema;
    bool is_wide = vm_has(s->flag.compressed_classes) && !vm_integer(vm, s->flag.compressed_classes, 1);
    bool is_compact = vm_integer(vm, s->flag.compact_headers, 1);
    layout->class_place = is_compact ? JVM_CLASS_IN_MARK : is_wide ? JVM_CLASS_WIDE : JVM_CLASS_COMPRESSED;
    layout->class_base = vm_pointer(vm, s->klass.base);
    layout->class_shift = (uint8_t)vm_int(vm, s->klass.shift);
    layout->symbol_length = s->symbol.length;
    layout->symbol_body = s->symbol.body;
    layout->mirrored_class = (uint16_t)vm_int(vm, s->klass.mirrored_offset);
    /* The locks' classes may not be loaded yet, so their fields are found by how HotSpot lays them out. */
    bool fills_gap = !is_wide && vm_integer(vm, s->flag.compressed_oops, 1);
    layout->first_reference = is_compact ? 8 : fills_gap ? 12 : 16;
}

bool lock_layout_build(const struct vm *vm, struct jvm_lock_layout *layout)
{
    *layout = (struct jvm_lock_layout){0};
    if (!vm_has(vm->schema.klass.thread) || !describes_locks(&vm->schema))
        return true;
    uint64_t thread_class = vm_pointer(vm, vm->schema.klass.thread);
    if (!thread_class)
        return false;
    add_threads(&vm->schema, layout);
    add_monitors(vm, layout);
    add_classes(vm, layout);
    layout->java_thread = (uint16_t)field_offset(vm, thread_class, "eetop");
    layout->blocker = layout->java_thread ? (uint16_t)field_offset(vm, thread_class, "parkBlocker") : 0;
    return true;
}
