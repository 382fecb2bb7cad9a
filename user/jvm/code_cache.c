#include "jvm/code_cache.h"

#include "jvm/loop.h"

/* Three integers of at most five bytes: the caller's scope, the method, the bytecode index. */
enum {
    SCOPE_HEAD_BYTES = 15,
    MAX_STUB_ROUTINES = 2048
};

#define NEARBY_RECORD_BYTES 4096

static uint64_t blob_in_heap(const struct vm *vm, const struct jvm_layout *layout,
                             const struct jvm_code_heap *heap, uint64_t pc)
{
    uint64_t segment = (pc - heap->low) >> layout->segment_shift;
    for (int hop = 0; hop < JVM_MAX_SEGMENT_HOPS; hop++) {
        uint8_t back;
        if (!process_memory_read(vm->memory, heap->segment_map + segment, &back, 1) ||
            back == JVM_FREE_SEGMENT || back > segment)
            return 0;
        if (back == 0) {
            uint64_t block = heap->low + (segment << layout->segment_shift);
            return vm_integer(vm, block + layout->block_used, 1) ? block + layout->block_bytes : 0;
        }
        segment -= back;
    }
    return 0;
}

static uint64_t blob_at(const struct vm *vm, const struct jvm_layout *layout, uint64_t pc)
{
    for (size_t i = 0; i < JVM_MAX_CODE_HEAPS; i++) {
        if (pc >= layout->heaps[i].low && pc < layout->heaps[i].high)
            return blob_in_heap(vm, layout, &layout->heaps[i], pc);
    }
    return 0;
}

static bool is_nmethod(const struct vm *vm, uint64_t blob)
{
    return vm_integer(vm, blob + vm->schema.blob.header_size, 2) == vm->schema.nmethod.size;
}

bool nmethod_find(const struct vm *vm, const struct jvm_layout *layout, uint64_t pc, uint32_t compile_id,
                  struct nmethod *nmethod)
{
    uint64_t blob = blob_at(vm, layout, pc);
    if (!blob || !is_nmethod(vm, blob))
        return false;
    /* The JVM clears the method of code whose classes it is about to free, or frees the code first. */
    nmethod->address = blob;
    nmethod->method = vm_pointer(vm, blob + vm->schema.nmethod.method);
    nmethod->compile_id = vm_int(vm, blob + vm->schema.nmethod.compile_id) & JVM_COMPILE_ID_MASK;
    return nmethod->method && nmethod->compile_id == compile_id;
}

/* Where the parts of an nmethod lie. */
struct sections {
    uint64_t code;
    uint64_t metadata;
    uint64_t scopes;
    uint64_t pcs;
    uint64_t pc_count;
};

static uint64_t metadata_of(const struct vm *vm, uint64_t blob)
{
    const struct vm_schema *s = &vm->schema;
    if (vm_has(s->blob.mutable_data))
        return vm_pointer(vm, blob + s->blob.mutable_data) + vm_int(vm, blob + s->blob.relocation_size);
    if (vm_has(s->nmethod.immutable_data))
        return blob + vm_int(vm, blob + s->blob.data_offset) + vm_integer(vm, blob + s->nmethod.metadata, 2);
    return blob + vm_int(vm, blob + s->nmethod.metadata);
}

static struct sections sections_of(const struct vm *vm, uint64_t blob)
{
    const struct vm_schema *s = &vm->schema;
    bool apart = vm_has(s->nmethod.immutable_data);
    uint64_t base = apart ? vm_pointer(vm, blob + s->nmethod.immutable_data) : blob;
    struct sections sections = {
        .code = vm_has(s->blob.code_begin) ? vm_pointer(vm, blob + s->blob.code_begin)
                                           : blob + vm_int(vm, blob + s->blob.code_offset),
        .metadata = metadata_of(vm, blob),
        .scopes = vm_has(s->nmethod.scopes_begin) ? vm_pointer(vm, blob + s->nmethod.scopes_begin)
                                                  : base + vm_int(vm, blob + s->nmethod.scopes_offset),
        .pcs = base + vm_int(vm, blob + s->nmethod.pcs),
    };
    uint64_t pcs_end = apart ? sections.scopes : blob + vm_int(vm, blob + s->nmethod.dependencies);
    if (pcs_end > sections.pcs && s->nmethod.pc_size)
        sections.pc_count = (pcs_end - sections.pcs) / s->nmethod.pc_size;
    return sections;
}

static int32_t record_field(const struct vm *vm, const struct sections *sections, uint64_t index,
                            uint64_t field)
{
    return vm_int(vm, sections->pcs + index * vm->schema.nmethod.pc_size + field);
}

/* The index of the first PcDesc at or after an offset in the code; their count if there is none. */
static uint64_t first_record_from(const struct vm *vm, const struct sections *sections, int64_t offset)
{
    uint64_t low = 0, high = sections->pc_count;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        if (record_field(vm, sections, middle, vm->schema.nmethod.pc_offset) < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Marks the records around the one at `index`. Further ones cannot be reached without passing these. */
static void mark_records(const struct vm *vm, const struct sections *sections, uint64_t index, int64_t start,
                         struct loop_window *window)
{
    uint8_t bytes[NEARBY_RECORD_BYTES];
    uint64_t size = vm->schema.nmethod.pc_size, most = sizeof bytes / size,
             first = index - MIN(index, most / 2);
    uint64_t count = MIN(most, sections->pc_count - first);
    struct reader records = reader_over(
        bytes, process_memory_read_some(vm->memory, sections->pcs + first * size, bytes, count * size));
    for (uint64_t i = 0; i < count && reader_seek(&records, i * size + vm->schema.nmethod.pc_offset); i++) {
        uint64_t place = (int32_t)reader_le(&records, 4) - start;
        if (place < window->size)
            window->has_record[place] = true;
    }
}

/* The record that best describes a place that has none: its loop's, or else the `next` one. */
static uint64_t nearest_record(const struct vm *vm, const struct sections *sections, int64_t offset,
                               uint64_t next)
{
    struct loop_window window = {0};
    int64_t start = MAX(offset - LOOP_WINDOW_BYTES / 2, 0);
    window.size =
        process_memory_read_some(vm->memory, sections->code + start, window.code, sizeof window.code);
    mark_records(vm, sections, next, start, &window);
    size_t poll;
    return loop_find_poll(&window, offset - start, &poll)
               ? first_record_from(vm, sections, start + (int64_t)poll)
               : next;
}

/* Where the scope of the code at `pc` is described; 0 for nowhere. */
static uint32_t scope_offset_at(const struct vm *vm, const struct sections *sections, uint64_t pc)
{
    int64_t offset = (int64_t)(pc - sections->code);
    uint64_t index = first_record_from(vm, sections, offset);
    if (index < sections->pc_count &&
        record_field(vm, sections, index, vm->schema.nmethod.pc_offset) != offset)
        index = nearest_record(vm, sections, offset, index);
    return index < sections->pc_count ? record_field(vm, sections, index, vm->schema.nmethod.pc_scope) : 0;
}

size_t nmethod_scopes(const struct vm *vm, const struct nmethod *nmethod, uint64_t pc,
                      struct scope scopes[MAX_SCOPES])
{
    struct sections sections = sections_of(vm, nmethod->address);
    uint32_t offset = scope_offset_at(vm, &sections, pc);
    if (!offset) {
        scopes[0] = (struct scope){.method = nmethod->method, .bytecode_index = BYTECODE_UNKNOWN};
        return 1;
    }
    for (size_t count = 0; count < MAX_SCOPES; count++) {
        uint8_t bytes[SCOPE_HEAD_BYTES];
        struct reader head = reader_over(
            bytes, process_memory_read_some(vm->memory, sections.scopes + offset, bytes, sizeof bytes));
        offset = vm_stream_integer(&head, vm->version);
        uint64_t metadata_number = vm_stream_integer(&head, vm->version);
        /* Stored one higher, since -1 means the method's entry. */
        uint32_t stored_index = vm_stream_integer(&head, vm->version);
        if (head.failed || !metadata_number)
            return 0;
        scopes[count].method = vm_pointer(vm, sections.metadata + 8 * (metadata_number - 1));
        scopes[count].bytecode_index = stored_index ? stored_index - 1 : 0;
        if (!offset)
            return scopes[count].method == nmethod->method ? count + 1 : 0;
    }
    return 0;
}

/* The tables do not describe a StubCodeDesc, so its bounds are checked against the blob's. */
static char *routine_name(const struct vm *vm, uint64_t stub_list, uint64_t blob, uint64_t pc)
{
    enum {
        NEXT,
        GROUP,
        NAME,
        BOUNDS,
        WORDS = BOUNDS + 3
    };
    size_t bounds = BOUNDS + (vm->version == 8); /* which has an index before them */
    uint64_t blob_end = blob + vm_int(vm, blob + vm->schema.blob.size);
    uint64_t routine = vm_pointer(vm, stub_list), words[WORDS];
    for (int i = 0; i < MAX_STUB_ROUTINES && process_memory_read(vm->memory, routine, words, sizeof words);
         i++) {
        if (blob <= words[bounds] && words[bounds] <= pc && pc < words[bounds + 1] &&
            words[bounds + 1] <= blob_end)
            return vm_c_string(vm, routine + sizeof words[0] * NAME);
        routine = words[NEXT];
    }
    return NULL;
}

char *stub_name(const struct vm *vm, const struct jvm_layout *layout, uint64_t stub_list, uint64_t pc)
{
    if (pc == layout->call_stub_return)
        return g_strdup("call_stub");
    uint64_t blob = blob_at(vm, layout, pc);
    if (!blob || is_nmethod(vm, blob))
        return NULL;
    char *name = routine_name(vm, stub_list, blob, pc);
    return name ? name : vm_c_string(vm, blob + vm->schema.blob.name);
}
