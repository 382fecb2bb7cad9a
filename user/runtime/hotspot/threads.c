#include "runtime/hotspot/threads.h"

#include <string.h>

#include "base/clock.h"
#include "include/runtime/hotspot/name_reader.h"
#include "runtime/hotspot/fields.h"
#include "runtime/thread_name.h"

/* A list that changed while it was read can have hidden a thread, so now and then all of it is read. */
#define WHOLE_SEARCH_INTERVAL_NS (30 * NS_PER_S)

enum {
    MAX_THREADS = 1 << 16
};

struct threads {
    const struct vm *vm;
    const struct jvm_layout *layout;
    GHashTable *by_tid;           /* to the address of a JavaThread, which is checked before each use */
    struct jvm_name_place shared; /* the offsets, once they are known */
    bool may_be_stale;            /* likewise */
    int64_t whole_search_ns;      /* when the next is due */
};

struct threads *threads_create(const struct vm *vm, const struct jvm_layout *layout)
{
    struct threads *threads = g_new0(struct threads, 1);
    threads->vm = vm;
    threads->layout = layout;
    threads->by_tid = g_hash_table_new(NULL, NULL);
    return threads;
}

void threads_destroy(struct threads *threads)
{
    if (!threads)
        return;
    g_hash_table_unref(threads->by_tid);
    g_free(threads);
}

pid_t threads_tid_of(const struct vm *vm, uint64_t thread)
{
    return vm_int(vm, vm_pointer(vm, thread + vm->schema.thread.os_thread) + vm->schema.thread.id);
}

/* False if it has been noted before. */
static bool note_thread(struct threads *threads, uint64_t thread)
{
    void *tid = GINT_TO_POINTER(threads_tid_of(threads->vm, thread));
    if (!tid)
        threads->whole_search_ns = 0;
    else if (g_hash_table_lookup(threads->by_tid, tid) == GSIZE_TO_POINTER(thread))
        return false;
    g_hash_table_insert(threads->by_tid, tid, GSIZE_TO_POINTER(thread));
    return true;
}

/* For g_free. The JVM replaces this array whenever a thread starts or ends, so it is copied in one go. */
static uint64_t *copy_list(const struct vm *vm, uint64_t *count)
{
    const struct vm_schema *s = &vm->schema;
    uint64_t list = vm_pointer(vm, s->thread.list), length = vm_integer(vm, list + s->thread.list_length, 4);
    *count = MIN(length, MAX_THREADS);
    uint64_t *array = g_new(uint64_t, *count);
    if (!process_memory_read(vm->memory, vm_pointer(vm, list + s->thread.list_array), array, *count * 8))
        *count = 0;
    return array;
}

bool threads_for_each(const struct vm *vm, void (*visit)(pid_t tid, uint64_t thread, void *data), void *data)
{
    uint64_t count, visited = 0;
    g_autofree uint64_t *array = copy_list(vm, &count);
    uint64_t thread = count ? array[0] : vm_pointer(vm, vm->schema.thread.first);
    for (; thread && visited < MAX_THREADS; visited++) {
        pid_t tid = threads_tid_of(vm, thread);
        if (tid)
            visit(tid, thread, data);
        if (count)
            thread = visited + 1 < count ? array[visited + 1] : 0;
        else
            thread = vm_pointer(vm, thread + vm->schema.thread.next);
    }
    return visited > 0;
}

/* Newest first, up to one that has been noted, as all before it have. So the search for a thread that runs no
 * Java, such as a collector's, does not read every other. */
static void note_new_threads(struct threads *threads)
{
    const struct vm *vm = threads->vm;
    const struct vm_schema *s = &vm->schema;
    uint64_t thread = vm_pointer(vm, s->thread.first);
    for (int i = 0; thread && i < MAX_THREADS && note_thread(threads, thread); i++)
        thread = vm_pointer(vm, thread + s->thread.next);

    uint64_t count;
    g_autofree uint64_t *array = copy_list(vm, &count);
    while (count && note_thread(threads, array[count - 1]))
        count--;
}

static uint64_t find_noted(const struct threads *threads, pid_t tid)
{
    uint64_t thread = GPOINTER_TO_SIZE(g_hash_table_lookup(threads->by_tid, GINT_TO_POINTER(tid)));
    return thread && threads_tid_of(threads->vm, thread) == tid ? thread : 0;
}

uint64_t threads_find(struct threads *threads, pid_t tid)
{
    uint64_t thread = find_noted(threads, tid);
    if (thread)
        return thread;
    int64_t now_ns = clock_monotonic_ns();
    if (now_ns >= threads->whole_search_ns || g_hash_table_size(threads->by_tid) >= MAX_THREADS) {
        g_hash_table_remove_all(threads->by_tid);
        threads->whole_search_ns = now_ns + WHOLE_SEARCH_INTERVAL_NS;
    }
    note_new_threads(threads);
    return find_noted(threads, tid);
}

/* A class pointer follows the mark word, or in a compact header is that word's top 22 bits. An array's length
 * follows the header. From JDK 23 small elements follow that with no padding. */
static void find_header_offsets(const struct vm *vm, struct jvm_name_place *place)
{
    const struct vm_schema *s = &vm->schema;
    bool wide_class = vm_has(s->flag.compressed_classes) && !vm_integer(vm, s->flag.compressed_classes, 1);
    bool compact = vm_integer(vm, s->flag.compact_headers, 1);
    place->class_bits = compact ? 4 : 8;
    place->class_mask = compact ? UINT32_MAX << 10 : UINT32_MAX;
    place->length = compact ? 8 : wide_class ? 16 : 12;
    place->elements = (uint16_t)(place->length + (wide_class && vm->version < 23 ? 8 : 4));
}

static bool find_fields(struct threads *threads)
{
    const struct vm *vm = threads->vm;
    struct jvm_name_place *place = &threads->shared;
    if (!place->name || !place->value) {
        uint64_t thread = vm_pointer(vm, vm->schema.klass.thread),
                 string = vm_pointer(vm, vm->schema.klass.string);
        place->name = (uint16_t)field_offset(vm, thread, "name");
        place->owner = (uint16_t)field_offset(vm, thread, "eetop");
        place->value = (uint16_t)field_offset(vm, string, "value");
        place->coder = (uint16_t)field_offset(vm, string, "coder");
        find_header_offsets(vm, place);
        threads->may_be_stale =
            vm_integer(vm, vm->schema.flag.zgc, 1) || vm_integer(vm, vm->schema.flag.shenandoah, 1);
    }
    return place->name && place->owner && place->value;
}

NAME_INLINE bool jvm_name_read(const void *memory, __u64 address, void *buffer, __u32 size)
{
    return process_memory_read(memory, address, buffer, size);
}

static struct jvm_name_place place_of(const struct threads *threads, const struct process_memory *memory,
                                      uint64_t thread)
{
    const struct vm *vm = threads->vm;
    struct jvm_name_place place = threads->shared;
    place.thread = thread;
    place.object_slot = thread + vm->schema.thread.object;
    if (vm_has(vm->schema.thread.handle))
        place.object_slot = jvm_name_integer(memory, place.object_slot + vm->schema.thread.handle, 8);
    place.string_class = jvm_name_class(memory, &place, jvm_name_string(memory, threads->layout, &place));
    return place;
}

bool threads_read_name(struct threads *threads, pid_t namespace_tid, struct name_reading *reading)
{
    const struct vm *vm = threads->vm;
    uint64_t thread = find_fields(threads) ? threads_find(threads, namespace_tid) : 0;
    if (!thread)
        return false;
    /* Read twice, in case a collection was moving the objects. */
    AUTO(process_memory) first = process_memory_view(vm->memory);
    AUTO(process_memory) second = process_memory_view(vm->memory);
    struct jvm_name_place place = place_of(threads, first, thread);
    __u64 words[JVM_NAME_MAX_WORDS], again[JVM_NAME_MAX_WORDS];
    size_t count = jvm_name_words(first, threads->layout, &place, words);
    if (!count || jvm_name_words(second, threads->layout, &place, again) != count ||
        memcmp(words, again, count * sizeof(*words)) != 0)
        return false;
    for (size_t i = 0; i < count; i++)
        place.first_hash = hash_word(place.first_hash, words[i]);
    *reading = (struct name_reading){
        .text = thread_name_text(words, count),
        .place = place,
        .may_be_stale = threads->may_be_stale,
    };
    return reading->text != NULL;
}
