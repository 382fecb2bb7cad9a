#include "runtime/hotspot/fields.h"

/* HotSpot's Array<T> is a 32-bit length and then the elements. */
enum {
    ARRAY_DATA = 4,
    MAX_TABLE_BYTES = 8192
};

/* Until JDK 20 a field is six 16-bit slots. The last two hold the offset, above a tag. */
enum {
    SLOT_BYTES = 2,
    SLOTS = 6,
    TAG_BITS = 2
};

/* From JDK 21 it is five integers of a stream, and one more for each of three flags. */
enum {
    INITIALIZED = 1 << 0,
    INJECTED = 1 << 1,
    GENERIC = 1 << 2,
    CONTENDED = 1 << 4
};

static bool is_named(char *found, const char *name)
{
    bool same = g_strcmp0(found, name) == 0;
    g_free(found);
    return same;
}

static uint32_t find_in_slots(const struct vm *vm, uint64_t pool, struct reader table, uint64_t count,
                              const char *name)
{
    for (uint64_t i = 0; i < count && !table.failed; i++) {
        struct reader field = reader_slice(&table, (uint64_t)SLOTS * SLOT_BYTES);
        reader_le(&field, SLOT_BYTES); /* access flags */
        uint64_t name_index = reader_le(&field, SLOT_BYTES);
        reader_le(&field, (size_t)2 * SLOT_BYTES); /* signature, initial value */
        uint32_t offset = reader_le(&field, (size_t)2 * SLOT_BYTES) >> TAG_BITS;
        if (is_named(vm_pool_symbol(vm, pool, name_index), name))
            return offset;
    }
    return 0;
}

static uint32_t find_in_stream(const struct vm *vm, uint64_t pool, struct reader stream, const char *name)
{
    uint32_t count = vm_stream_integer(&stream, vm->version);
    count += vm_stream_integer(&stream, vm->version); /* injected */
    for (uint32_t i = 0; i < count && !stream.failed; i++) {
        uint64_t name_index = vm_stream_integer(&stream, vm->version);
        vm_stream_integer(&stream, vm->version); /* signature */
        uint32_t offset = vm_stream_integer(&stream, vm->version);
        vm_stream_integer(&stream, vm->version); /* access flags */
        uint32_t flags = vm_stream_integer(&stream, vm->version);
        for (int extra = __builtin_popcount(flags & (INITIALIZED | GENERIC | CONTENDED)); extra > 0; extra--)
            vm_stream_integer(&stream, vm->version);

        char *found = flags & INJECTED
                          ? vm_symbol(vm, vm_pointer(vm, vm->schema.symbol.well_known + 8 * name_index))
                          : vm_pool_symbol(vm, pool, name_index);
        if (is_named(found, name))
            return offset;
    }
    return 0;
}

uint32_t field_offset(const struct vm *vm, uint64_t klass, const char *name)
{
    const struct vm_schema *s = &vm->schema;
    bool is_stream = vm_has(s->klass.field_stream);
    uint64_t array = vm_pointer(vm, klass + (is_stream ? s->klass.field_stream : s->klass.fields));
    uint64_t size = vm_integer(vm, array, 4) * (is_stream ? 1 : SLOT_BYTES);
    uint8_t bytes[MAX_TABLE_BYTES];
    if (!size || size > sizeof bytes || !process_memory_read(vm->memory, array + ARRAY_DATA, bytes, size))
        return 0;

    uint64_t pool = vm_pointer(vm, klass + s->klass.pool);
    if (is_stream)
        return find_in_stream(vm, pool, reader_over(bytes, size), name);
    return find_in_slots(vm, pool, reader_over(bytes, size), vm_integer(vm, klass + s->klass.field_count, 2),
                         name);
}
