#include "runtime/hotspot/thread_name_cache.h"

#include "base/clock.h"
#include "process/procfs.h"

/* A new thread has no name for a moment, and the collector's threads never have one. */
#define FIRST_RETRY_NS (20 * NS_PER_MS)
/* The main thread has none until the JVM has started. Each try goes through all threads, so later ones are
 * rare. */
#define LONGEST_RETRY_NS (500 * NS_PER_MS)
#define LONGEST_START_NS (20 * NS_PER_S)
#define SOONEST_REREAD_NS (100 * NS_PER_MS)
#define REREAD_NS (10 * NS_PER_S)
#define FORGET_NS (120 * NS_PER_S)

/* The launcher's thread takes this name once main has returned. */
#define EXITING_MAIN "DestroyJavaVM"

enum {
    COMM_BYTES = 16,
    FIRST_SWEEP = 1024
};

struct name {
    char *text;
    char comm[COMM_BYTES]; /* when it was read */
    int64_t since_ns;      /* when it was first read */
    int64_t read_ns;
};

struct entry {
    struct name first, latest;
    struct jvm_name_place place;
    int64_t outdated_sample_ns; /* that sample's stack is older than the latest name */
    int64_t met_ns;
    int64_t used_ns;
    int64_t tried_ns;
    int64_t due_ns;
    int64_t retry_ns;
};

struct thread_name_cache {
    struct jvm *jvm;
    pid_t pid;
    thread_name_cache_publish *publish;
    void *data;
    bool may_be_stale;
    GHashTable *by_tid;
    unsigned sweep_at;
};

static void destroy_entry(void *entry)
{
    g_free(((struct entry *)entry)->first.text);
    g_free(((struct entry *)entry)->latest.text);
    g_free(entry);
}

struct thread_name_cache *thread_name_cache_create(struct jvm *jvm, pid_t pid,
                                                   thread_name_cache_publish *publish, void *data)
{
    struct thread_name_cache *thread_name_cache = g_new(struct thread_name_cache, 1);
    *thread_name_cache =
        (struct thread_name_cache){jvm,
                                   pid,
                                   publish,
                                   data,
                                   .by_tid = g_hash_table_new_full(NULL, NULL, NULL, destroy_entry),
                                   .sweep_at = FIRST_SWEEP};
    return thread_name_cache;
}

void thread_name_cache_destroy(struct thread_name_cache *thread_name_cache)
{
    if (!thread_name_cache)
        return;
    g_hash_table_unref(thread_name_cache->by_tid);
    g_free(thread_name_cache);
}

static gboolean is_long_unused(void *tid G_GNUC_UNUSED, void *entry, void *now_ns)
{
    return *(int64_t *)now_ns - ((struct entry *)entry)->used_ns > FORGET_NS;
}

static struct entry *entry_of(struct thread_name_cache *thread_name_cache, pid_t tid, int64_t now_ns)
{
    struct entry *entry = g_hash_table_lookup(thread_name_cache->by_tid, GINT_TO_POINTER(tid));
    if (entry) {
        entry->used_ns = now_ns;
        return entry;
    }
    if (g_hash_table_size(thread_name_cache->by_tid) >= thread_name_cache->sweep_at) {
        g_hash_table_foreach_remove(thread_name_cache->by_tid, is_long_unused, &now_ns);
        thread_name_cache->sweep_at = FIRST_SWEEP + 2 * g_hash_table_size(thread_name_cache->by_tid);
    }
    entry = g_new(struct entry, 1);
    *entry = (struct entry){.met_ns = now_ns, .used_ns = now_ns, .retry_ns = FIRST_RETRY_NS};
    g_hash_table_insert(thread_name_cache->by_tid, GINT_TO_POINTER(tid), entry);
    return entry;
}

/* What lies at an object's old place may be anything, so there only a name that goes on from the kernel's is
 * believed. The launcher's thread keeps the process's name in the kernel. */
static bool is_believable(const struct thread_name_cache *thread_name_cache, const char *name,
                          const char *comm)
{
    return !thread_name_cache->may_be_stale || g_str_has_prefix(name, comm) || g_str_equal(name, "main");
}

static void set_name(struct name *name, const char *text, const char *comm, int64_t now_ns)
{
    int64_t since_ns = g_strcmp0(name->text, text) == 0 ? name->since_ns : now_ns;
    g_free(name->text);
    *name = (struct name){g_strdup(text), .since_ns = since_ns, .read_ns = now_ns};
    g_strlcpy(name->comm, comm, sizeof(name->comm));
}

static void read_name(struct thread_name_cache *thread_name_cache, pid_t tid, struct entry *entry,
                      int64_t now_ns)
{
    g_autofree char *path = g_strdup_printf("task/%d/comm", tid);
    size_t size;
    g_autofree char *comm = procfs_read(thread_name_cache->pid, path, COMM_BYTES, &size, NULL);
    struct name_reading reading;
    if (!comm || !size || !jvm_thread_name(thread_name_cache->jvm, tid, &reading))
        return;
    comm[size - 1] = '\0'; /* the line's end */
    g_autofree char *text = reading.text;
    thread_name_cache->may_be_stale = reading.may_be_stale;
    if (!is_believable(thread_name_cache, text, comm) ||
        (entry->first.text && g_str_equal(text, EXITING_MAIN)))
        return;
    /* Another thread may have got the ID. */
    if (reading.place.thread != entry->place.thread ||
        reading.place.object_slot != entry->place.object_slot ||
        reading.place.string_class != entry->place.string_class) {
        set_name(&entry->first, text, comm, now_ns);
        entry->place = reading.place;
    }
    set_name(&entry->latest, text, comm, now_ns);
    /* Each time, since the programs' map drops the least used. */
    thread_name_cache->publish((struct jvm_name_key){(__u32)thread_name_cache->pid, (__u32)tid},
                               &entry->place, thread_name_cache->data);
}

static void read_if_due(struct thread_name_cache *thread_name_cache, pid_t tid, struct entry *entry,
                        int64_t now_ns)
{
    if (now_ns < entry->due_ns)
        return;
    read_name(thread_name_cache, tid, entry, now_ns);
    bool expects_name = !entry->first.text && now_ns - entry->met_ns < LONGEST_START_NS;
    entry->due_ns = now_ns + (expects_name ? entry->retry_ns : REREAD_NS);
    entry->retry_ns = MIN(entry->retry_ns * 2, LONGEST_RETRY_NS);
    entry->tried_ns = now_ns;
}

void thread_name_cache_note(struct thread_name_cache *thread_name_cache, pid_t tid)
{
    int64_t now_ns = clock_monotonic_ns();
    struct entry *entry = entry_of(thread_name_cache, tid, now_ns);
    if (entry->first.text)
        entry->due_ns = entry->tried_ns + SOONEST_REREAD_NS;
    read_if_due(thread_name_cache, tid, entry, now_ns);
}

void thread_name_cache_note_sleeper(struct thread_name_cache *thread_name_cache, pid_t tid, int64_t since_ns,
                                    int64_t seen_ns)
{
    int64_t now_ns = clock_monotonic_ns();
    struct entry *entry = entry_of(thread_name_cache, tid, now_ns);
    if (seen_ns - since_ns > REREAD_NS / 2)
        read_if_due(thread_name_cache, tid, entry, now_ns);
    /* A name that was read just now may be that of a job for which it has woken since. */
    if (entry->latest.since_ns < seen_ns && entry->latest.read_ns > since_ns)
        entry->outdated_sample_ns = seen_ns;
}

/* A thread that renames itself tells the kernel, so what it did under an earlier name keeps that name. */
static bool goes_with(const struct name *name, const char *comm)
{
    return name->text && (g_str_equal(name->comm, comm) || (*comm && g_str_has_prefix(name->text, comm)));
}

const char *thread_name_cache_find(struct thread_name_cache *thread_name_cache,
                                   const struct sampled_thread *thread)
{
    int64_t now_ns = clock_monotonic_ns();
    struct entry *entry = entry_of(thread_name_cache, thread->tid, now_ns);
    if (thread->time_ns == entry->outdated_sample_ns)
        return entry->latest.text;
    const char *seen = thread->has_first_name ? entry->first.text : thread->other_name;
    if (seen && is_believable(thread_name_cache, seen, thread->comm))
        return seen;
    read_if_due(thread_name_cache, thread->tid, entry, now_ns);
    if (thread->time_ns <= entry->first.read_ns && goes_with(&entry->first, thread->comm))
        return entry->first.text;
    return goes_with(&entry->latest, thread->comm) ? entry->latest.text : NULL;
}
