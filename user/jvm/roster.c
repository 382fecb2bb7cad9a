#include "jvm/roster.h"

#include "base/clock.h"
#include "process/procfs.h"

/* A new thread has no name for a moment, and the collector's threads never have one. */
#define FIRST_RETRY_NS (20 * NS_PER_MS)
/* The main thread has none until the JVM has started, however long that takes. */
#define LONGEST_RETRY_NS (500 * NS_PER_MS)
#define REREAD_NS (10 * NS_PER_S)
#define FORGET_NS (120 * NS_PER_S)

/* The launcher's thread takes this name once main has returned. */
#define EXITING_MAIN "DestroyJavaVM"

enum {
    COMM_BYTES = 16,
    FIRST_SWEEP = 1024
};

struct entry {
    char *name;
    char comm[COMM_BYTES]; /* when the name was read */
    int64_t due_ns;
    int64_t retry_ns;
};

struct roster {
    struct jvm *jvm;
    pid_t pid;
    GHashTable *by_tid;
    unsigned sweep_at;
};

static void destroy_entry(void *entry)
{
    g_free(((struct entry *)entry)->name);
    g_free(entry);
}

struct roster *roster_create(struct jvm *jvm, pid_t pid)
{
    struct roster *roster = g_new(struct roster, 1);
    *roster = (struct roster){jvm, pid, g_hash_table_new_full(NULL, NULL, NULL, destroy_entry), FIRST_SWEEP};
    return roster;
}

void roster_destroy(struct roster *roster)
{
    if (!roster)
        return;
    g_hash_table_unref(roster->by_tid);
    g_free(roster);
}

static gboolean is_long_unused(void *tid G_GNUC_UNUSED, void *entry, void *now_ns)
{
    return *(int64_t *)now_ns - ((struct entry *)entry)->due_ns > FORGET_NS;
}

static struct entry *entry_of(struct roster *roster, pid_t tid, int64_t now_ns)
{
    struct entry *entry = g_hash_table_lookup(roster->by_tid, GINT_TO_POINTER(tid));
    if (entry)
        return entry;
    if (g_hash_table_size(roster->by_tid) >= roster->sweep_at) {
        g_hash_table_foreach_remove(roster->by_tid, is_long_unused, &now_ns);
        roster->sweep_at = FIRST_SWEEP + 2 * g_hash_table_size(roster->by_tid);
    }
    entry = g_new(struct entry, 1);
    *entry = (struct entry){.retry_ns = FIRST_RETRY_NS};
    g_hash_table_insert(roster->by_tid, GINT_TO_POINTER(tid), entry);
    return entry;
}

static void read_entry(struct roster *roster, pid_t tid, struct entry *entry, int64_t now_ns)
{
    g_autofree char *path = g_strdup_printf("task/%d/comm", tid);
    size_t size;
    g_autofree char *comm = procfs_read(roster->pid, path, COMM_BYTES, &size, NULL);
    if (comm && size)
        comm[size - 1] = '\0'; /* the line's end */
    g_autofree char *name = comm ? jvm_thread_name(roster->jvm, tid, comm) : NULL;
    if (name && !(entry->name && g_str_equal(name, EXITING_MAIN))) {
        g_free(entry->name);
        entry->name = g_steal_pointer(&name);
        g_strlcpy(entry->comm, comm, sizeof entry->comm);
    }
    entry->due_ns = now_ns + entry->retry_ns;
    entry->retry_ns =
        entry->name ? MIN(entry->retry_ns * 8, REREAD_NS) : MIN(entry->retry_ns * 2, LONGEST_RETRY_NS);
}

static struct entry *fresh_entry(struct roster *roster, pid_t tid)
{
    int64_t now_ns = clock_monotonic_ns();
    struct entry *entry = entry_of(roster, tid, now_ns);
    if (now_ns >= entry->due_ns)
        read_entry(roster, tid, entry, now_ns);
    return entry;
}

void roster_note(struct roster *roster, pid_t tid)
{
    fresh_entry(roster, tid);
}

const char *roster_find(struct roster *roster, pid_t tid, const char *comm)
{
    const struct entry *entry = fresh_entry(roster, tid);
    /* A thread that renames itself tells the kernel, so what it did under an earlier name keeps that name. */
    bool is_same =
        entry->name && (g_str_equal(entry->comm, comm) || (*comm && g_str_has_prefix(entry->name, comm)));
    return is_same ? entry->name : NULL;
}
