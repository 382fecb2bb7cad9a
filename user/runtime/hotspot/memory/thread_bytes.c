#include "runtime/hotspot/memory/thread_bytes.h"

#include "base/guard.h"

enum {
    READING_ATTEMPTS = 3,
    /* A thread that one look missed, as the list changed under it, must not seem new at the next. */
    MOST_MISSED_LOOKS = 8,
    MOST_THREADS = 1 << 16,
};

struct counted_thread {
    uint64_t address;
    int64_t bytes; /* negative until they have been read, for one that is older than the recording */
    unsigned look; /* the last at which it was there */
};

struct thread_bytes {
    GHashTable *by_tid;
    unsigned looks;
};

struct look {
    struct thread_bytes *counts;
    struct jvm *jvm;
    const struct reading_request *request;
};

struct thread_bytes *thread_bytes_create(void)
{
    struct thread_bytes *counts = g_new0(struct thread_bytes, 1);
    counts->by_tid = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return counts;
}

void thread_bytes_destroy(struct thread_bytes *counts)
{
    if (!counts)
        return;
    g_hash_table_unref(counts->by_tid);
    g_free(counts);
}

/* The count lacks the TLAB in use, and is raised as that is given up. Negative if that keeps happening. */
static int64_t read_bytes(const struct vm *vm, uint64_t thread)
{
    const struct vm_schema *s = &vm->schema;
    uint64_t tlab = thread + s->thread.tlab;
    for (int attempt = 0; attempt < READING_ATTEMPTS; attempt++) {
        uint64_t start = vm_pointer(vm, tlab + s->tlab.start), retired;
        if (!process_memory_read(vm->memory, thread + s->thread.allocated, &retired, sizeof(retired)))
            break;
        uint64_t top = vm_pointer(vm, tlab + s->tlab.top);
        if (top >= start && start == vm_pointer(vm, tlab + s->tlab.start) &&
            retired == vm_pointer(vm, thread + s->thread.allocated))
            return (int64_t)(retired + (top - start));
    }
    return -1;
}

static void visit_thread(pid_t tid, uint64_t address, void *data)
{
    const struct look *look = data;
    struct thread_bytes *counts = look->counts;
    struct counted_thread *thread = g_hash_table_lookup(counts->by_tid, GINT_TO_POINTER(tid));
    if (!thread || thread->address != address) {
        if (g_hash_table_size(counts->by_tid) >= MOST_THREADS)
            return;
        thread = g_new(struct counted_thread, 1);
        *thread = (struct counted_thread){address, .bytes = counts->looks || look->request->is_new ? 0 : -1};
        g_hash_table_insert(counts->by_tid, GINT_TO_POINTER(tid), thread);
    }
    thread->look = counts->looks;
    int64_t bytes = read_bytes(jvm_vm(look->jvm), address), before = thread->bytes;
    thread->bytes = MAX(bytes, before);
    if (before < 0 || bytes <= before)
        return;
    struct name_reading name = {0};
    jvm_name_of_own_thread(look->jvm, tid, &name);
    struct reading reading = {
        .event = EVENT_ALLOC,
        .stack =
            reading_marker_stack(look->request->profile, "[allocation" MARKER_MISSING_SUFFIX, NULL, NULL),
        .thread = name.text ? name.text : NAME_UNKNOWN,
        .values[MEASURE_BYTES] = bytes - before,
    };
    look->request->take(&reading, look->request->data);
    g_free(name.text);
}

static gboolean has_ended(void *tid G_GNUC_UNUSED, void *thread, void *counts)
{
    return ((struct thread_bytes *)counts)->looks - ((struct counted_thread *)thread)->look >
           MOST_MISSED_LOOKS;
}

void thread_bytes_read(struct thread_bytes *counts, struct jvm *jvm, const struct reading_request *request)
{
    unsigned setbacks = guard_setbacks();
    if (!threads_for_each(jvm_vm(jvm), visit_thread, &(struct look){counts, jvm, request}) ||
        guard_setbacks() != setbacks)
        return;
    g_hash_table_foreach_remove(counts->by_tid, has_ended, counts);
    counts->looks++;
}
