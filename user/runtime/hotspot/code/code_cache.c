#include "runtime/hotspot/code/code_cache.h"

enum {
    MAX_ROUTINES = 2048
};

struct routine {
    uint64_t start, end;
    uint64_t name_field;
};

struct routines {
    uint64_t list;
    uint64_t newest; /* the JVM adds to the list's front and never removes */
    GArray *entries;
};

static uint64_t blob_in_heap(const struct vm *vm, const struct jvm_layout *layout,
                             const struct jvm_code_heap *heap, uint64_t pc)
{
    uint64_t segment = (pc - heap->low) >> layout->segment_shift;
    for (int hop = 0; hop < JVM_MAX_SEGMENT_HOPS; hop++) {
        uint8_t back;
        if (!process_memory_read(vm->memory, heap->segment_map + segment, &back, 1) ||
            back == JVM_FREE_SEGMENT || back > segment)
            return 0;
        if (back == 0)
            return heap->low + (segment << layout->segment_shift) + layout->block_bytes;
        segment -= back;
    }
    return 0;
}

uint64_t code_cache_blob_at(const struct vm *vm, const struct jvm_layout *layout, uint64_t pc)
{
    for (size_t i = 0; i < JVM_MAX_CODE_HEAPS; i++) {
        if (pc >= layout->heaps[i].low && pc < layout->heaps[i].high)
            return blob_in_heap(vm, layout, &layout->heaps[i], pc);
    }
    return 0;
}

struct routines *routines_create(uint64_t list)
{
    struct routines *routines = g_new(struct routines, 1);
    *routines = (struct routines){.list = list, .entries = g_array_new(false, false, sizeof(struct routine))};
    return routines;
}

void routines_destroy(struct routines *routines)
{
    if (!routines)
        return;
    g_array_unref(routines->entries);
    g_free(routines);
}

static void read_new_routines(const struct vm *vm, struct routines *routines)
{
    enum {
        NEXT,
        GROUP,
        NAME,
        BOUNDS,
        WORDS = BOUNDS + 3
    };
    size_t bounds = BOUNDS + (vm->version == 8); /* which has an index before them */
    uint64_t newest = 0, words[WORDS];
    for (uint64_t at = vm_pointer(vm, routines->list), left = MAX_ROUTINES - routines->entries->len;
         left && at != routines->newest && process_memory_read(vm->memory, at, words, sizeof words);
         at = words[NEXT], left--) {
        /* One that is being generated has no end yet. */
        if (!newest && !words[bounds + 1])
            continue;
        newest = newest ? newest : at;
        struct routine routine = {words[bounds], words[bounds + 1], at + sizeof words[0] * NAME};
        g_array_append_val(routines->entries, routine);
    }
    routines->newest = newest ? newest : routines->newest;
}

/* The tables do not describe a StubCodeDesc, so its bounds are checked against the blob's. */
static char *routine_name(const struct vm *vm, struct routines *routines, uint64_t blob, uint64_t pc)
{
    uint64_t blob_end = blob + vm_int(vm, blob + vm->schema.blob.size);
    read_new_routines(vm, routines);
    for (guint i = 0; i < routines->entries->len; i++) {
        const struct routine *routine = &g_array_index(routines->entries, struct routine, i);
        if (blob <= routine->start && routine->start <= pc && pc < routine->end && routine->end <= blob_end)
            return vm_c_string(vm, routine->name_field);
    }
    return NULL;
}

char *stub_name(const struct vm *vm, const struct jvm_layout *layout, struct routines *routines, uint64_t pc)
{
    if (pc == layout->call_stub_return)
        return g_strdup("call_stub");
    uint64_t blob = code_cache_blob_at(vm, layout, pc);
    if (!blob || !vm_integer(vm, blob - layout->block_bytes + layout->block_used, 1) ||
        vm_integer(vm, blob + vm->schema.blob.header_size, 2) == vm->schema.nmethod.size)
        return NULL;
    char *name = routine_name(vm, routines, blob, pc);
    return name ? name : vm_c_string(vm, blob + vm->schema.blob.name);
}
