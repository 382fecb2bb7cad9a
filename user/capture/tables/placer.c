#include "capture/tables/placer.h"

#include <signal.h>

#include "base/clock.h"
#include "base/guard.h"
#include "base/notice.h"
#include "capture/kernel/permission.h"
#include "capture/load/probe_links.h"
#include "include/allocator.h"
#include "process/members.h"
#include "process/procfs.h"

enum {
    /* Each mostly sleeps, and their waits for the kernel overlap. */
    REMOVERS = 8,
    MOST_REMEMBERED_FILES = 65536,
};

struct file_sites {
    GArray *sites;   /* struct probe_site */
    uint64_t events; /* of the sources that gave any */
};

struct probed_process {
    GHashTable *links; /* a file's identity, as GBytes, to struct probe_links; NULL where placing failed */
    uint64_t events;
};

struct placer {
    const struct capture_target *target;
    const struct programs *programs;
    const struct code_view *code;
    uint64_t events; /* those that place probes; 0 once it has stopped */
    uint64_t placed_events;
    struct members *members; /* of a cgroup or the machine; else NULL */
    GHashTable *files;       /* a file's number to struct file_sites */
    GHashTable *processes;   /* a PID to struct probed_process */
    GThreadPool *removers;
    bool needs_review;
    bool has_started, has_told_of_delay, has_told_of_failure, has_told_of_seccomp;
};

static void destroy_file_sites(void *found)
{
    g_array_unref(((struct file_sites *)found)->sites);
    g_free(found);
}

static void remove_links(void *links, void *unused G_GNUC_UNUSED)
{
    probe_links_destroy(links);
}

struct placer *placer_create(const struct capture_target *target, uint64_t events,
                             const struct programs *programs, const struct code_view *code)
{
    struct placer *placer = g_new(struct placer, 1);
    *placer = (struct placer){
        .target = target,
        .programs = programs,
        .events = events,
        .code = code,
        .files = g_hash_table_new_full(NULL, NULL, NULL, destroy_file_sites),
        .processes = g_hash_table_new(NULL, NULL),
    };
    if (!placer->events)
        return placer;
    /* The pool's threads take after this one. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    placer->removers = g_thread_pool_new(remove_links, NULL, REMOVERS, TRUE, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!target->pid_count)
        placer->members = members_of_cgroup(target->cgroup_path);
    return placer;
}

void placer_destroy(struct placer *placer)
{
    if (!placer)
        return;
    placer_stop(placer);
    if (placer->removers)
        g_thread_pool_free(placer->removers, FALSE, TRUE);
    members_destroy(placer->members);
    g_hash_table_unref(placer->files);
    g_hash_table_unref(placer->processes);
    g_free(placer);
}

bool placer_is_needed(const struct placer *placer)
{
    return placer->events;
}

static struct object_file *open_object(struct placer *placer, struct process *process, struct code_file *file)
{
    return code_tables_open_object(placer->code->tables, placer->code->processes, file, process);
}

/* NULL if the file cannot be read just now. */
static const struct file_sites *find_sites(struct placer *placer, struct process *process,
                                           struct code_file *file)
{
    struct file_sites *found = g_hash_table_lookup(placer->files, GUINT_TO_POINTER(file->number));
    struct object_file *object = found ? NULL : open_object(placer, process, file);
    if (!object)
        return found;
    unsigned setbacks = guard_setbacks();
    found = g_new(struct file_sites, 1);
    *found = (struct file_sites){.sites = g_array_new(FALSE, FALSE, sizeof(struct probe_site))};
    for (enum event_code event = 0; event < EVENT_CODES; event++) {
        const struct event_source *source = event_source_of(event);
        uint64_t own = placer->events & event_source_events(source);
        guint before = found->sites->len;
        if (own && event == (enum event_code)__builtin_ctzll(own))
            source->find_sites(object, own, found->sites);
        found->events |= found->sites->len > before ? own : 0;
    }
    if (guard_setbacks() != setbacks) {
        code_tables_tell_of_setback(placer->code->tables, file);
        destroy_file_sites(found);
        return NULL;
    }
    if (g_hash_table_size(placer->files) >= MOST_REMEMBERED_FILES)
        g_hash_table_remove_all(placer->files);
    g_hash_table_insert(placer->files, GUINT_TO_POINTER(file->number), found);
    return found;
}

static struct probed_process *get_probed(struct placer *placer, pid_t pid)
{
    struct probed_process *probed = g_hash_table_lookup(placer->processes, GINT_TO_POINTER(pid));
    if (probed)
        return probed;
    probed = g_new0(struct probed_process, 1);
    probed->links = g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL);
    g_hash_table_insert(placer->processes, GINT_TO_POINTER(pid), probed);
    return probed;
}

static void tell_of_failure(struct placer *placer, const struct process *process,
                            const struct code_file *file)
{
    int cause = errno;
    if (placer->has_told_of_failure || cause == ESRCH || !process_is_alive(process->pid))
        return;
    placer->has_told_of_failure = true;
    notice("cannot place probes in %s for process %d, so its calls there are not counted: %s%s", file->path,
           process->pid, g_strerror(cause), permission_uprobe_advice(cause));
}

/* A service or a container that is starting may be about to set its filter. */
static bool return_probes_may_kill(struct placer *placer, const struct process *process)
{
    if (programs_use(placer->programs, FEATURE_UNFILTERED_RETURNS))
        return false;
    struct procfs_status status;
    if (!procfs_read_status(process->pid, &status, NULL))
        return true;
    if (!status.has_seccomp && !(placer->members && placer->has_started))
        return false;
    if (!placer->has_told_of_seccomp)
        notice(
            "on this kernel a seccomp filter can kill a process whose allocator is probed, so process %d and "
            "any other that has or may yet set one is left out; Linux 6.12.14 and 6.13.3 mend that",
            process->pid);
    placer->has_told_of_seccomp = true;
    return true;
}

void placer_expect_file(struct placer *placer, struct process *process, struct code_file *file)
{
    if (!placer->events || !file || !file->object || file->image.start || file->number == VDSO_FILE_NUMBER)
        return;
    const struct file_sites *found = find_sites(placer, process, file);
    if (!found || !found->sites->len ||
        (found->events & ALLOCATOR_EVENTS && return_probes_may_kill(placer, process)))
        return;
    struct probed_process *probed = get_probed(placer, process->pid);
    /* Probes are the inode's, which a change of its times or links leaves the same. */
    g_autoptr(GBytes) inode = g_bytes_new(&file->identity, offsetof(struct file_identity, size));
    struct object_file *object =
        g_hash_table_contains(probed->links, inode) ? NULL : open_object(placer, process, file);
    if (!object)
        return;
    struct probe_links *links =
        probe_links_create(placer->programs, process->pid, object_file_fd(object), found->sites);
    if (!links)
        tell_of_failure(placer, process, file);
    g_hash_table_insert(probed->links, g_steal_pointer(&inode), links);
    if (links && placer->has_started && !placer->has_told_of_delay) {
        placer->has_told_of_delay = true;
        notice("processes and libraries that come later are probed some milliseconds after they begin, and "
               "their calls until then are not counted");
    }
    probed->events |= links ? found->events : 0;
    placer->placed_events |= probed->events;
}

/* hearth's deputies share its memory, and a process may be watched that has left the cgroup. */
static bool is_member(const struct placer *placer, const struct process *process)
{
    if (!placer->events || !process || !process->watched || process->ended_ns || process->pid <= 0)
        return false;
    if (!placer->members)
        return true;
    return members_has(placer->members, process->pid) ||
           g_hash_table_contains(placer->processes, GINT_TO_POINTER(process->pid)) ||
           g_hash_table_contains(placer->processes, GINT_TO_POINTER(process->parent_pid));
}

/* Opening a file builds its unwind table, which is too dear to do for every file of every process. */
static bool may_have_sites(const struct placer *placer, const struct mapping *mapping)
{
    if (!mapping->file)
        return false;
    struct source_list list = event_sources_of(placer->events);
    for (const struct event_source *const *source = list.sources; *source; source++) {
        if (!(*source)->may_have_sites || (*source)->may_have_sites(mapping->file->reference.path))
            return true;
    }
    return false;
}

void placer_add_process(struct placer *placer, struct process *process)
{
    if (!is_member(placer, process))
        return;
    get_probed(placer, process->pid);
    size_t count;
    process_table_mappings(placer->code->processes, process, &count);
    /* Opening an object may change the list. */
    for (size_t i = 0; i < count; i++) {
        const struct mapping *mappings = address_space_mappings(process->space, &count);
        if (i < count && !mappings[i].absent_ns && may_have_sites(placer, &mappings[i]))
            placer_expect_file(placer, process,
                               code_tables_for_mapping(placer->code->tables, process->pid, &mappings[i]));
    }
}

void placer_add_mapping(struct placer *placer, struct process *process, const struct mapping_report *report)
{
    const struct mapping *mapping = is_member(placer, process)
                                        ? address_space_find(process->space, report->start, report->time_ns)
                                        : NULL;
    if (mapping && may_have_sites(placer, mapping))
        placer_expect_file(placer, process,
                           code_tables_for_mapping(placer->code->tables, process->pid, mapping));
}

void placer_remove_process(struct placer *placer, pid_t pid)
{
    struct probed_process *probed = g_hash_table_lookup(placer->processes, GINT_TO_POINTER(pid));
    if (!probed)
        return;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, probed->links);
    for (void *links; g_hash_table_iter_next(&iterator, NULL, &links);) {
        if (links)
            g_thread_pool_push(placer->removers, links, NULL);
    }
    g_hash_table_remove(placer->processes, GINT_TO_POINTER(pid));
    g_hash_table_unref(probed->links);
    g_free(probed);
}

void placer_start(struct placer *placer)
{
    placer->has_started = true;
}

void placer_reports_lost(struct placer *placer)
{
    placer->needs_review = true;
}

static void add_pids(struct placer *placer, const GArray *pids, bool is_review)
{
    for (guint i = 0; i < pids->len; i++) {
        pid_t pid = g_array_index(pids, pid_t, i);
        if (is_review || !g_hash_table_contains(placer->processes, GINT_TO_POINTER(pid)))
            placer_add_process(placer,
                               process_table_watch(placer->code->processes, pid, clock_monotonic_ns()));
    }
}

static GArray *list_probed(const struct placer *placer)
{
    GArray *pids = g_array_new(FALSE, FALSE, sizeof(pid_t));
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, placer->processes);
    for (void *key; g_hash_table_iter_next(&iterator, &key, NULL);)
        g_array_append_vals(pids, &(pid_t){GPOINTER_TO_INT(key)}, 1);
    return pids;
}

void placer_look(struct placer *placer)
{
    if (!placer->events || (!placer->members && !placer->needs_review))
        return;
    const GArray *members = placer->members ? members_list(placer->members) : NULL;
    g_autoptr(GArray) probed = list_probed(placer);
    for (guint i = probed->len; i > 0; i--) {
        pid_t pid = g_array_index(probed, pid_t, i - 1);
        if (members ? members_has(placer->members, pid) : process_is_alive(pid))
            continue;
        placer_remove_process(placer, pid);
        g_array_remove_index_fast(probed, i - 1);
    }
    add_pids(placer, members ? members : probed, placer->needs_review);
    placer->needs_review = false;
}

void placer_stop(struct placer *placer)
{
    g_autoptr(GArray) probed = list_probed(placer);
    for (guint i = 0; i < probed->len; i++)
        placer_remove_process(placer, g_array_index(probed, pid_t, i));
    placer->events = 0;
}

uint64_t placer_events_in(const struct placer *placer, pid_t pid)
{
    const struct probed_process *probed = g_hash_table_lookup(placer->processes, GINT_TO_POINTER(pid));
    return probed ? probed->events : 0;
}

uint64_t placer_events_placed(const struct placer *placer)
{
    return placer->placed_events;
}
