#include "process/members.h"

#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/guard.h"
#include "process/procfs.h"

enum {
    KERNEL_THREADS_PARENT = 2
};

struct members {
    GArray *alive;
    char *cgroup;
    /* For a family of processes: */
    GHashTable *seen; /* every PID of the last look */
    GHashTable *orphans;
    bool adopts;
};

static int compare_pids(const void *a, const void *b)
{
    return *(const pid_t *)a - *(const pid_t *)b;
}

static bool holds(const GArray *pids, pid_t pid)
{
    return pids->len && bsearch(&pid, pids->data, pids->len, sizeof(pid), compare_pids);
}

static void add_pid(GArray *pids, const char *text)
{
    guint64 pid;
    if (g_ascii_string_to_unsigned(text, 10, 1, G_MAXINT32, &pid, NULL))
        g_array_append_vals(pids, &(pid_t){(pid_t)pid}, 1);
}

static void list_machine(GArray *pids)
{
    g_autoptr(GDir) proc = g_dir_open("/proc", 0, NULL);
    for (const char *name; proc && (name = g_dir_read_name(proc));)
        add_pid(pids, name);
}

static void list_cgroup(GArray *pids, const char *top)
{
    GQueue waiting = G_QUEUE_INIT;
    for (char *path = g_strdup(top); path; g_free(path), path = g_queue_pop_head(&waiting)) {
        g_autofree char *file = g_build_filename(path, "cgroup.procs", NULL), *text = NULL;
        g_auto(GStrv) lines =
            g_file_get_contents(file, &text, NULL, NULL) ? g_strsplit(text, "\n", -1) : NULL;
        for (char **line = lines; line && *line; line++)
            add_pid(pids, *line);
        g_autoptr(GDir) directory = g_dir_open(path, 0, NULL);
        for (const char *name; directory && (name = g_dir_read_name(directory));) {
            g_autofree char *below = g_build_filename(path, name, NULL);
            if (g_file_test(below, G_FILE_TEST_IS_DIR))
                g_queue_push_tail(&waiting, g_steal_pointer(&below));
        }
    }
}

GArray *members_list_all(const char *cgroup_path)
{
    GArray *pids = g_array_new(FALSE, FALSE, sizeof(pid_t));
    if (cgroup_path)
        list_cgroup(pids, cgroup_path);
    else
        list_machine(pids);
    return pids;
}

static void remember(struct members *members, const GArray *pids)
{
    g_hash_table_remove_all(members->seen);
    for (guint i = 0; i < pids->len; i++)
        g_hash_table_add(members->seen, GINT_TO_POINTER(g_array_index(pids, pid_t, i)));
}

struct members *members_of_cgroup(const char *path)
{
    struct members *members = g_new0(struct members, 1);
    members->alive = g_array_new(FALSE, FALSE, sizeof(pid_t));
    members->cgroup = g_strdup(path);
    return members;
}

struct members *members_of_processes(const pid_t *pids, size_t count, enum family family)
{
    struct members *members = members_of_cgroup(NULL);
    members->seen = g_hash_table_new(NULL, NULL);
    members->orphans = g_hash_table_new(NULL, NULL);
    members->adopts = family == FAMILY_LAUNCHED && prctl(PR_SET_CHILD_SUBREAPER, 1) == 0;
    g_autoptr(GArray) present = g_array_new(FALSE, FALSE, sizeof(pid_t));
    if (family != FAMILY_WHOLE)
        list_machine(present);
    remember(members, present);
    g_array_append_vals(members->alive, pids, (guint)count);
    g_array_sort(members->alive, compare_pids);
    return members;
}

void members_destroy(struct members *members)
{
    if (!members)
        return;
    g_array_unref(members->alive);
    g_clear_pointer(&members->seen, g_hash_table_unref);
    g_clear_pointer(&members->orphans, g_hash_table_unref);
    g_free(members->cgroup);
    g_free(members);
}

static bool descends_from_member(const struct members *members, pid_t pid)
{
    struct procfs_status status;
    /* Its parent may be as new as it is. */
    for (; !g_hash_table_contains(members->seen, GINT_TO_POINTER(pid)); pid = status.parent_pid) {
        if (pid <= 1 || !procfs_read_status(pid, &status, NULL))
            return false;
        if (holds(members->alive, status.parent_pid) || (members->adopts && status.parent_pid == getpid()))
            return true;
    }
    return false;
}

static gboolean reap(void *pid, void *value, void *members)
{
    (void)value;
    return waitpid(GPOINTER_TO_INT(pid), NULL, WNOHANG) > 0 ||
           !g_hash_table_contains(((struct members *)members)->seen, pid);
}

static void list_family(struct members *members, GArray *pids)
{
    g_autoptr(GArray) present = g_array_new(FALSE, FALSE, sizeof(pid_t));
    list_machine(present);
    for (guint i = 0; i < present->len; i++) {
        pid_t pid = g_array_index(present, pid_t, i);
        bool is_new = !holds(members->alive, pid) && descends_from_member(members, pid);
        if (is_new && members->adopts)
            g_hash_table_add(members->orphans, GINT_TO_POINTER(pid));
        if (is_new || holds(members->alive, pid))
            g_array_append_val(pids, pid);
    }
    remember(members, present);
    g_hash_table_foreach_remove(members->orphans, reap, members);
}

static bool is_running_program(pid_t pid)
{
    struct procfs_status status;
    if (pid == getpid() || guard_has_started(pid) || !procfs_read_status(pid, &status, NULL) ||
        status.state == 'Z')
        return false;
    if (pid != KERNEL_THREADS_PARENT && status.parent_pid != KERNEL_THREADS_PARENT)
        return true;
    /* In a PID namespace, 2 is an ordinary process. */
    g_auto(GStrv) arguments = procfs_read_cmdline(pid, NULL);
    return arguments && arguments[0];
}

const GArray *members_list(struct members *members)
{
    g_autoptr(GArray) pids =
        members->seen ? g_array_new(FALSE, FALSE, sizeof(pid_t)) : members_list_all(members->cgroup);
    if (members->seen)
        list_family(members, pids);
    g_array_sort(pids, compare_pids);
    g_array_set_size(members->alive, 0);
    for (guint i = 0; i < pids->len; i++) {
        pid_t pid = g_array_index(pids, pid_t, i);
        if (!holds(members->alive, pid) && is_running_program(pid))
            g_array_append_val(members->alive, pid);
    }
    return members->alive;
}

bool members_has(const struct members *members, pid_t pid)
{
    return holds(members->alive, pid);
}

GArray *members_descendants(const pid_t *pids, size_t count)
{
    AUTO(members) members = members_of_processes(pids, count, FAMILY_WHOLE);
    g_autoptr(GArray) ancestors = g_array_copy(members->alive);
    const GArray *family = members_list(members);
    GArray *descendants = g_array_new(FALSE, FALSE, sizeof(pid_t));
    for (guint i = 0; i < family->len; i++) {
        if (!holds(ancestors, g_array_index(family, pid_t, i)))
            g_array_append_val(descendants, g_array_index(family, pid_t, i));
    }
    return descendants;
}

bool process_is_alive(pid_t pid)
{
    struct procfs_status status;
    return pid > 0 && procfs_read_status(pid, &status, NULL) && status.state != 'Z' && status.state != 'X';
}
