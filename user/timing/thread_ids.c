#include "timing/thread_ids.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "process/procfs.h"

enum {
    MAX_THREADS = 1 << 17
};

/* A number may be used again, so it stands for a thread only between the looks that did not see that. */
struct thread {
    uint64_t key; /* the namespace, and the number there */
    pid_t tid;
    int64_t from_ns, until_ns;
};

struct process {
    GHashTable *alive; /* hearth's number to the key of each thread of the last look */
    int64_t looked_ns;
};

struct thread_ids {
    uint64_t own_namespace;
    GHashTable *threads;   /* by key */
    GHashTable *processes; /* by PID */
};

/* 0 if it cannot be read. */
static uint64_t namespace_of(pid_t pid)
{
    char path[40];
    struct stat status;
    snprintf(path, sizeof(path), "/proc/%d/ns/pid", pid);
    return stat(path, &status) == 0 ? status.st_ino : 0;
}

static void destroy_process(void *data)
{
    g_hash_table_unref(((struct process *)data)->alive);
    g_free(data);
}

struct thread_ids *thread_ids_create(void)
{
    struct thread_ids *ids = g_new(struct thread_ids, 1);
    *ids = (struct thread_ids){namespace_of(getpid()),
                               g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free),
                               g_hash_table_new_full(NULL, NULL, NULL, destroy_process)};
    return ids;
}

void thread_ids_destroy(struct thread_ids *ids)
{
    if (!ids)
        return;
    g_hash_table_unref(ids->threads);
    g_hash_table_unref(ids->processes);
    g_free(ids);
}

/* Gives its key, or 0. */
static uint64_t add_thread(struct thread_ids *ids, uint64_t namespace, pid_t pid, pid_t tid, int64_t from_ns)
{
    pid_t own_tid = g_hash_table_size(ids->threads) < MAX_THREADS ? procfs_namespace_tid(pid, tid) : 0;
    if (!own_tid)
        return 0;
    struct thread *thread = g_new(struct thread, 1);
    *thread = (struct thread){namespace << 32 | (uint32_t)own_tid, tid, from_ns, INT64_MAX};
    g_hash_table_replace(ids->threads, &thread->key, thread);
    return thread->key;
}

static void end_thread(void *tid, void *key, void *data)
{
    const struct thread_ids *ids = data;
    struct thread *thread = g_hash_table_lookup(ids->threads, &(uint64_t){GPOINTER_TO_SIZE(key)});
    if (thread && thread->tid == GPOINTER_TO_INT(tid))
        thread->until_ns = clock_monotonic_ns();
}

void thread_ids_look(struct thread_ids *ids, pid_t pid)
{
    uint64_t namespace = namespace_of(pid);
    int64_t now_ns = clock_monotonic_ns();
    g_autofree char *path = g_strdup_printf("/proc/%d/task", pid);
    g_autoptr(GDir) tasks = namespace && namespace != ids->own_namespace ? g_dir_open(path, 0, NULL) : NULL;
    if (!tasks)
        return;
    const struct process *before = g_hash_table_lookup(ids->processes, GINT_TO_POINTER(pid));
    struct process now = {g_hash_table_new(NULL, NULL), now_ns};
    for (const char *name; (name = g_dir_read_name(tasks));) {
        void *tid = GINT_TO_POINTER(g_ascii_strtoll(name, NULL, 10)), *key;
        if (!before || !g_hash_table_steal_extended(before->alive, tid, NULL, &key))
            key = GSIZE_TO_POINTER(
                add_thread(ids, namespace, pid, GPOINTER_TO_INT(tid), before ? before->looked_ns : 0));
        g_hash_table_insert(now.alive, tid, key);
    }
    if (before)
        g_hash_table_foreach(before->alive, end_thread, ids);
    g_hash_table_insert(ids->processes, GINT_TO_POINTER(pid), g_memdup2(&now, sizeof(now)));
}

pid_t thread_ids_find(const struct thread_ids *ids, uint64_t namespace, uint64_t own_tid, int64_t time_ns)
{
    if (!namespace || own_tid > INT32_MAX)
        return 0;
    if (namespace == ids->own_namespace)
        return (pid_t)own_tid;
    const struct thread *thread = g_hash_table_lookup(ids->threads, &(uint64_t){namespace << 32 | own_tid});
    return thread && thread->from_ns <= time_ns && time_ns <= thread->until_ns ? thread->tid : 0;
}
