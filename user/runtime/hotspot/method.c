#include "runtime/hotspot/method.h"

#include <string.h>

#include "profile/model/java_name.h"

/* A table's length is not stored, so it is read in two tries. The second holds any method's. */
enum {
    USUAL_LINE_TABLE_BYTES = 512,
    MAX_LINE_TABLE_BYTES = 256 * 1024,
    WIDE_PAIR = 0xff
};

struct line {
    uint16_t bytecode_index;
    uint16_t number;
};

/* The parts of a ConstMethod, and of what it points to, that identify a method. */
struct identity {
    uint64_t body;
    uint64_t pool;
    uint64_t klass;
    uint64_t class_name;
    uint16_t name_index;
    uint16_t signature_index;
    uint16_t code_size;
    uint16_t flags;
    uint32_t fingerprint;
};

static bool identify(const struct vm *vm, const struct jvm_layout *layout, uint64_t address,
                     struct identity *id)
{
    const struct vm_schema *s = &vm->schema;
    uint8_t bytes[JVM_MAX_BODY_BYTES];
    id->body = vm_pointer(vm, address + s->method.body);
    if (!process_memory_read(vm->memory, id->body, bytes, s->method.body_size))
        return false;

    struct reader body = reader_over(bytes, s->method.body_size);
    id->pool = vm_field(body, s->method.pool, 8);
    id->name_index = vm_field(body, s->method.name, 2);
    id->signature_index = vm_field(body, s->method.signature, 2);
    id->code_size = vm_field(body, s->method.code_size, 2);
    id->flags = vm_field(body, s->method.flags, 2);
    id->klass = vm_pointer(vm, id->pool + s->pool.holder);
    id->class_name = vm_pointer(vm, id->klass + s->klass.name);

    uint16_t hash;
    if (!process_memory_read(vm->memory, id->class_name + layout->symbol_hash, &hash, sizeof hash))
        return false;
    id->fingerprint = jvm_method_fingerprint(jvm_class_fingerprint(id->class_name, hash), id->name_index,
                                             id->signature_index, id->code_size);
    return true;
}

bool method_fingerprint(const struct vm *vm, const struct jvm_layout *layout, uint64_t address,
                        uint32_t *fingerprint)
{
    struct identity id;
    if (!identify(vm, layout, address, &id))
        return false;
    *fingerprint = id.fingerprint;
    return true;
}

static uint32_t zigzag(uint32_t value)
{
    return (value >> 1) ^ -(value & 1);
}

/* Each entry is the difference from the one before: five bits of index and three of line, or two integers. */
static bool decode_lines(struct reader table, unsigned version, GArray *lines)
{
    struct line line = {0};
    for (uint8_t byte; (byte = reader_u8(&table)) != 0;) {
        line.bytecode_index += byte == WIDE_PAIR ? zigzag(vm_stream_integer(&table, version)) : byte >> 3u;
        line.number += byte == WIDE_PAIR ? zigzag(vm_stream_integer(&table, version)) : byte & 7u;
        g_array_append_val(lines, line);
    }
    if (table.failed)
        g_array_set_size(lines, 0);
    return !table.failed;
}

static bool read_lines(const struct vm *vm, const struct identity *id, size_t max_bytes, GArray *lines)
{
    g_autofree uint8_t *bytes = g_malloc(max_bytes);
    uint64_t table = id->body + vm->schema.method.body_size + id->code_size;
    size_t size = process_memory_read_some(vm->memory, table, bytes, max_bytes);
    return decode_lines(reader_over(bytes, size), vm->version, lines);
}

static char *read_source_file(const struct vm *vm, const struct identity *id)
{
    const struct vm_schema *s = &vm->schema;
    uint64_t index_address =
        vm_has(s->pool.source_file) ? id->pool + s->pool.source_file : id->klass + s->klass.source_file;
    return vm_pool_symbol(vm, id->pool, vm_integer(vm, index_address, 2));
}

static struct method *read_parts(const struct vm *vm, const struct jvm_layout *layout, uint64_t address,
                                 uint32_t fingerprint)
{
    struct identity id;
    if (!identify(vm, layout, address, &id) || id.fingerprint != fingerprint)
        return NULL;
    g_autofree char *class_name = vm_symbol(vm, id.class_name);
    g_autofree char *name = vm_pool_symbol(vm, id.pool, id.name_index);
    g_autofree char *descriptor = vm_pool_symbol(vm, id.pool, id.signature_index);
    if (!class_name || !name || !descriptor)
        return NULL;

    struct method *method = g_new(struct method, 1);
    *method = (struct method){
        .address = address,
        .fingerprint = fingerprint,
        .name = java_method_name(class_name, name),
        .signature = java_parameters(descriptor),
        .file = read_source_file(vm, &id),
        .lines = g_array_new(false, false, sizeof(struct line)),
    };
    if (id.flags & vm->schema.method.has_lines && !read_lines(vm, &id, USUAL_LINE_TABLE_BYTES, method->lines))
        read_lines(vm, &id, MAX_LINE_TABLE_BYTES, method->lines);
    return method;
}

struct method *method_read(const struct vm *vm, const struct jvm_layout *layout, uint64_t address,
                           uint32_t fingerprint)
{
    AUTO(process_memory) view = process_memory_view(vm->memory);
    struct vm viewed = *vm;
    viewed.memory = view;
    AUTO(method) method = read_parts(&viewed, layout, address, fingerprint);
    struct identity id;
    bool unchanged = method && identify(vm, layout, address, &id) && id.fingerprint == fingerprint;
    return unchanged ? g_steal_pointer(&method) : NULL;
}

void method_destroy(struct method *method)
{
    if (!method)
        return;
    g_free(method->name);
    g_free(method->signature);
    g_free(method->file);
    g_array_unref(method->lines);
    g_free(method);
}

/* The table is in the class file's order, which need not be that of the bytecodes. */
uint32_t method_line(const struct method *method, uint32_t bytecode_index)
{
    struct line best = {0};
    for (unsigned i = 0; i < method->lines->len; i++) {
        struct line line = g_array_index(method->lines, struct line, i);
        if (line.bytecode_index == bytecode_index)
            return line.number;
        if (line.bytecode_index < bytecode_index && line.bytecode_index >= best.bytecode_index)
            best = line;
    }
    return best.number;
}

size_t method_memory_bytes(const struct method *method)
{
    /* With the file's name, the array's header and what malloc adds. */
    enum {
        OVERHEAD_BYTES = 192
    };
    return sizeof *method + OVERHEAD_BYTES + strlen(method->name) + strlen(method->signature) +
           method->lines->len * sizeof(struct line);
}
