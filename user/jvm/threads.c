#include "jvm/threads.h"

#include "jvm/fields.h"

enum {
    MAX_THREADS = 1 << 16,
    MAX_NAME_UNITS = 512,
    LATIN1 = 0
};

struct threads {
    const struct vm *vm;
    const struct jvm_layout *layout;
    GHashTable *by_tid; /* to the address of a JavaThread, which is checked before each use */
    uint32_t name_field;
    uint32_t owner_field; /* Thread.eetop, which points back at the JavaThread */
    uint32_t value_field;
    uint32_t coder_field; /* 0 in JDK 8, whose strings are always UTF-16 */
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

static pid_t tid_of(const struct vm *vm, uint64_t thread)
{
    return vm_int(vm, vm_pointer(vm, thread + vm->schema.thread.os_thread) + vm->schema.thread.id);
}

static bool note_thread(struct threads *threads, uint64_t thread, pid_t wanted)
{
    pid_t tid = tid_of(threads->vm, thread);
    if (g_hash_table_size(threads->by_tid) >= MAX_THREADS)
        g_hash_table_remove_all(threads->by_tid);
    g_hash_table_insert(threads->by_tid, GINT_TO_POINTER(tid), GSIZE_TO_POINTER(thread));
    return tid == wanted;
}

/* Newest first, since the thread that is asked for has usually just started. */
static uint64_t search_threads(struct threads *threads, pid_t tid)
{
    const struct vm *vm = threads->vm;
    const struct vm_schema *s = &vm->schema;
    uint64_t thread = vm_pointer(vm, s->thread.first);
    for (int i = 0; thread && i < MAX_THREADS; i++) {
        if (note_thread(threads, thread, tid))
            return thread;
        thread = vm_pointer(vm, thread + s->thread.next);
    }

    /* The JVM replaces this array whenever a thread starts or ends, so it is copied in one go. */
    uint64_t list = vm_pointer(vm, s->thread.list);
    uint64_t length = vm_integer(vm, list + s->thread.list_length, 4), count = MIN(length, MAX_THREADS);
    g_autofree uint64_t *array = g_new(uint64_t, count);
    if (!process_memory_read(vm->memory, vm_pointer(vm, list + s->thread.list_array), array, count * 8))
        return 0;
    while (count--) {
        if (note_thread(threads, array[count], tid))
            return array[count];
    }
    return 0;
}

static uint64_t find_thread(struct threads *threads, pid_t tid)
{
    uint64_t thread = GPOINTER_TO_SIZE(g_hash_table_lookup(threads->by_tid, GINT_TO_POINTER(tid)));
    return thread && tid_of(threads->vm, thread) == tid ? thread : search_threads(threads, tid);
}

static bool find_fields(struct threads *threads)
{
    const struct vm *vm = threads->vm;
    if (!threads->name_field || !threads->value_field) {
        uint64_t thread = vm_pointer(vm, vm->schema.klass.thread),
                 string = vm_pointer(vm, vm->schema.klass.string);
        threads->name_field = field_offset(vm, thread, "name");
        threads->owner_field = field_offset(vm, thread, "eetop");
        threads->value_field = field_offset(vm, string, "value");
        threads->coder_field = field_offset(vm, string, "coder");
    }
    return threads->name_field && threads->owner_field && threads->value_field;
}

static uint64_t reference_at(const struct threads *threads, uint64_t address)
{
    size_t width = threads->layout->reference == JVM_REFERENCE_COMPRESSED ? 4 : 8;
    return jvm_decode_reference(threads->layout, vm_integer(threads->vm, address, width));
}

static uint64_t thread_object(const struct threads *threads, uint64_t thread)
{
    const struct vm_schema *s = &threads->vm->schema;
    uint64_t object = vm_pointer(threads->vm, thread + s->thread.object);
    if (!vm_has(s->thread.handle))
        return object;
    /* A handle's slot is never compressed. */
    object = vm_pointer(threads->vm, object + s->thread.handle);
    return threads->layout->reference == JVM_REFERENCE_COLORED ? jvm_decode_reference(threads->layout, object)
                                                               : object;
}

/* An array's length follows the object's header. From JDK 23 small elements follow that with no padding. */
static void array_offsets(const struct vm *vm, uint64_t *length, uint64_t *elements)
{
    const struct vm_schema *s = &vm->schema;
    bool wide_class = vm_has(s->flag.compressed_classes) && !vm_integer(vm, s->flag.compressed_classes, 1);
    *length = vm_integer(vm, s->flag.compact_headers, 1) ? 8 : wide_class ? 16 : 12;
    *elements = *length + (wide_class && vm->version < 23 ? 8 : 4);
}

static char *read_string(const struct threads *threads, uint64_t string)
{
    const struct vm *vm = threads->vm;
    uint64_t array = reference_at(threads, string + threads->value_field), length_offset, elements_offset;
    array_offsets(vm, &length_offset, &elements_offset);
    bool narrow = threads->coder_field && vm_integer(vm, string + threads->coder_field, 1) == LATIN1;
    uint64_t length = vm_integer(vm, array + length_offset, 4);
    uint64_t count = MIN(threads->coder_field && !narrow ? length / 2 : length, MAX_NAME_UNITS);

    gunichar2 units[MAX_NAME_UNITS];
    if (!count || !process_memory_read(vm->memory, array + elements_offset, units, count * (narrow ? 1 : 2)))
        return NULL;
    /* Widened in place, from the end. */
    for (size_t i = count; narrow && i-- > 0;)
        units[i] = ((const uint8_t *)units)[i];
    glong whole_units;
    return g_utf16_to_utf8(units, (glong)count, &whole_units, NULL, NULL);
}

static char *read_name(const struct threads *threads, uint64_t thread)
{
    uint64_t object = thread_object(threads, thread);
    if (!object || vm_pointer(threads->vm, object + threads->owner_field) != thread)
        return NULL;
    return read_string(threads, reference_at(threads, object + threads->name_field));
}

/* These collectors leave references to an object's old place until the program next uses them. What lies
 * there may be anything, so only a name that goes on from the kernel's is believed. */
static bool may_be_stale(const struct vm *vm)
{
    return vm_integer(vm, vm->schema.flag.zgc, 1) || vm_integer(vm, vm->schema.flag.shenandoah, 1);
}

char *threads_name(struct threads *threads, pid_t namespace_tid, const char *comm)
{
    uint64_t thread = find_fields(threads) ? find_thread(threads, namespace_tid) : 0;
    if (!thread)
        return NULL;
    /* Read twice, in case a collection was moving the objects. */
    g_autofree char *name = read_name(threads, thread);
    g_autofree char *again = read_name(threads, thread);
    if (!name || g_strcmp0(name, again) != 0)
        return NULL;
    /* The launcher's thread keeps the process's name in the kernel. */
    if (may_be_stale(threads->vm) && !g_str_has_prefix(name, comm) && !g_str_equal(name, "main"))
        return NULL;
    return g_steal_pointer(&name);
}
