#include "runtime/hotspot/code/nmethod.h"

#include "runtime/hotspot/code/code_cache.h"

/* HotSpot compiles no method to more than 1 MiB, and a record takes 12 or 16 bytes. */
enum {
    MAX_RECORD_TABLE_BYTES = 4 << 20,
    SMALLEST_RECORD_BYTES = 8
};

/* Reads the header of the code heap's block, and returns the nmethod's fields that follow it. Fails the
 * reader unless they are those of that compilation. */
static struct reader read_header(const struct vm *vm, const struct jvm_layout *layout, uint64_t blob,
                                 uint32_t compile_id, uint8_t bytes[JVM_MAX_HEADER_BYTES])
{
    const struct vm_schema *s = &vm->schema;
    size_t size = MIN(layout->block_bytes + layout->nmethod_bytes, JVM_MAX_HEADER_BYTES);
    struct reader block =
        reader_over(bytes, process_memory_read_some(vm->memory, blob - layout->block_bytes, bytes, size));
    bool is_used = vm_field(block, layout->block_used, 1);
    reader_seek(&block, layout->block_bytes);
    struct reader header = reader_slice(&block, layout->nmethod_bytes);
    /* The JVM clears the method of code whose classes it is about to free, or frees the code first. */
    header.failed |= !is_used || vm_field(header, s->blob.header_size, 2) != layout->nmethod_bytes ||
                     !vm_field(header, s->nmethod.method, 8) ||
                     (vm_field(header, s->nmethod.compile_id, 4) & JVM_COMPILE_ID_MASK) != compile_id;
    return header;
}

/* Where a part lies, which some versions give as an address and others as an offset from `base`. */
static uint64_t part_at(struct reader header, uint64_t address_field, uint64_t offset_field, uint64_t base)
{
    return vm_has(address_field) ? vm_field(header, address_field, 8)
                                 : base + vm_field(header, offset_field, 4);
}

static uint64_t metadata_of(const struct vm_schema *s, struct reader header, uint64_t blob)
{
    if (vm_has(s->blob.mutable_data))
        return vm_field(header, s->blob.mutable_data, 8) + vm_field(header, s->blob.relocation_size, 4);
    if (vm_has(s->nmethod.immutable_data))
        return blob + vm_field(header, s->blob.data_offset, 4) + vm_field(header, s->nmethod.metadata, 2);
    return blob + vm_field(header, s->nmethod.metadata, 4);
}

/* An nmethod with nothing but the records from `start` to `end`, or NULL. */
static struct nmethod *read_records(const struct vm *vm, uint64_t start, uint64_t end)
{
    const struct vm_schema *s = &vm->schema;
    uint64_t size = end - start;
    if (size > MAX_RECORD_TABLE_BYTES || s->nmethod.pc_size < SMALLEST_RECORD_BYTES)
        return NULL;
    g_autofree uint8_t *bytes = g_malloc(size);
    if (size && !process_memory_read(vm->memory, start, bytes, size))
        return NULL;

    size_t count = size / s->nmethod.pc_size;
    struct nmethod *nmethod = g_malloc(sizeof *nmethod + count * sizeof(struct pc_record));
    nmethod->record_count = count;
    struct reader table = reader_over(bytes, size);
    for (size_t i = 0; i < count; i++) {
        struct reader record = reader_slice(&table, s->nmethod.pc_size);
        nmethod->records[i] = (struct pc_record){(int32_t)vm_field(record, s->nmethod.pc_offset, 4),
                                                 (uint32_t)vm_field(record, s->nmethod.pc_scope, 4)};
    }
    return nmethod;
}

struct nmethod *nmethod_read(const struct vm *vm, const struct jvm_layout *layout, uint64_t pc,
                             uint32_t compile_id)
{
    const struct vm_schema *s = &vm->schema;
    uint8_t bytes[JVM_MAX_HEADER_BYTES];
    uint64_t blob = code_cache_blob_at(vm, layout, pc);
    struct reader header = read_header(vm, layout, blob, compile_id, bytes);
    if (header.failed)
        return NULL;

    bool apart = vm_has(s->nmethod.immutable_data);
    uint64_t base = apart ? vm_field(header, s->nmethod.immutable_data, 8) : blob;
    uint64_t scopes = part_at(header, s->nmethod.scopes_begin, s->nmethod.scopes_offset, base);
    struct nmethod *nmethod =
        read_records(vm, base + vm_field(header, s->nmethod.pcs, 4),
                     apart ? scopes : blob + vm_field(header, s->nmethod.dependencies, 4));
    if (!nmethod)
        return NULL;
    nmethod->address = blob;
    nmethod->method = vm_field(header, s->nmethod.method, 8);
    nmethod->compile_id = compile_id;
    nmethod->code = part_at(header, s->blob.code_begin, s->blob.code_offset, blob);
    nmethod->code_bytes = blob + vm_field(header, s->nmethod.stubs, 4) - nmethod->code;
    nmethod->metadata = metadata_of(s, header, blob);
    nmethod->scopes = scopes;
    return nmethod;
}

bool nmethod_is_there(const struct vm *vm, const struct jvm_layout *layout, const struct nmethod *nmethod)
{
    uint8_t bytes[JVM_MAX_HEADER_BYTES];
    return !read_header(vm, layout, nmethod->address, nmethod->compile_id, bytes).failed;
}

size_t nmethod_first_record_from(const struct nmethod *nmethod, int64_t offset)
{
    size_t low = 0, high = nmethod->record_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (nmethod->records[middle].offset < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

uint64_t nmethod_method(const struct vm *vm, const struct nmethod *nmethod, uint32_t number)
{
    return vm_pointer(vm, nmethod->metadata + 8 * ((uint64_t)number - 1));
}

size_t nmethod_memory_bytes(const struct nmethod *nmethod)
{
    return sizeof *nmethod + nmethod->record_count * sizeof(struct pc_record);
}
