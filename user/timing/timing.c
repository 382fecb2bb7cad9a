#include "timing/timing.h"

#include "base/clock.h"
#include "base/notice.h"
#include "process/members.h"
#include "process/procfs.h"
#include "profile/model/calls.h"
#include "profile/model/timeline.h"
#include "runtime/hotspot/attach/check.h"
#include "timing/java.h"
#include "timing/names.h"
#include "timing/native.h"

/* What has been done about a process. */
enum progress {
    ASKED_JVM = 1,
    REPORTED = 2,
};

struct timing {
    GPtrArray *names;
    struct profile *profile;
    struct native_timing *native;
    struct java_timing *java;
    struct members *members;
    GHashTable *progress; /* of each member, by PID */
    bool wants_java;
    bool launched;
    int64_t start_unix_ns, start_ns;
};

struct timing *timing_create(char *const *names, GError **error)
{
    GPtrArray *parsed = timed_names_parse(names, error);
    if (!parsed)
        return NULL;
    struct timing *timing = g_new0(struct timing, 1);
    timing->names = parsed;
    timing->profile = profile_create();
    timing->native = native_timing_create(parsed, timing->profile);
    timing->java = java_timing_create(parsed, timing->profile);
    timing->progress = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < parsed->len; i++)
        timing->wants_java |= ((struct timed_name *)parsed->pdata[i])->may_be_java;
    return timing;
}

void timing_destroy(struct timing *timing)
{
    if (!timing)
        return;
    native_timing_destroy(timing->native);
    java_timing_destroy(timing->java);
    members_destroy(timing->members);
    profile_destroy(timing->profile);
    g_hash_table_unref(timing->progress);
    g_ptr_array_unref(timing->names);
    g_free(timing);
}

char **timing_adapt_command(struct timing *timing, char *const *argv, GError **error)
{
    /* Go's names look like Java's. */
    timing->wants_java &= argv[0] && !native_is_go_program(argv[0]);
    return timing->wants_java ? java_timing_adapt_command(timing->java, argv, error)
                              : g_strdupv((char **)argv);
}

static bool has_native_names(const struct timing *timing)
{
    for (guint i = 0; i < timing->names->len; i++) {
        if (!((struct timed_name *)timing->names->pdata[i])->may_be_java)
            return true;
    }
    return false;
}

static bool note_progress(struct timing *timing, pid_t pid, unsigned step)
{
    unsigned before = GPOINTER_TO_UINT(g_hash_table_lookup(timing->progress, GINT_TO_POINTER(pid)));
    g_hash_table_insert(timing->progress, GINT_TO_POINTER(pid), GUINT_TO_POINTER(before | step));
    return !(before & step);
}

/* `is_new` tells that it started during the timing, so that a JVM may not be ready yet. */
static bool add_process(struct timing *timing, pid_t pid, bool is_new, GError **error)
{
    note_progress(timing, pid, 0);
    bool is_jvm = timing->wants_java && jvm_vendor_of(pid) != JVM_VENDOR_NONE;
    if (is_jvm && !timing->launched && (!is_new || jvm_has_thread(pid, "VM Periodic Task Thread")) &&
        note_progress(timing, pid, ASKED_JVM) && !java_timing_attach(timing->java, pid, error))
        return false;
    if (is_jvm)
        java_timing_look_at_threads(timing->java, pid);
    bool is_for_java = is_jvm || (timing->launched && timing->wants_java);
    return (is_for_java && !has_native_names(timing)) ||
           native_timing_add_process(timing->native, pid, error);
}

/* One process of many that cannot be timed, and is not just gone, gets one notice. */
static void try_process(struct timing *timing, pid_t pid, bool is_new)
{
    g_autoptr(GError) failure = NULL;
    if (!add_process(timing, pid, is_new, &failure) && process_is_alive(pid) &&
        note_progress(timing, pid, REPORTED))
        notice("%s", failure->message);
}

static bool has_jvm(const struct timing *timing)
{
    const GArray *pids = timing->members ? members_list(timing->members) : NULL;
    for (guint i = 0; pids && i < pids->len; i++) {
        if (jvm_vendor_of(g_array_index(pids, pid_t, i)) != JVM_VENDOR_NONE)
            return true;
    }
    return false;
}

static bool check_name(struct timing *timing, const struct timed_name *name, GError **error)
{
    bool is_unknown = !name->matched && !name->obstacle;
    if (is_unknown && !strpbrk(name->text, ".:( ") && has_jvm(timing))
        return fail(error,
                    "no function matches '%s'; a Java method needs its class, as in com.example.App.%s",
                    name->text, name->text);
    if (is_unknown)
        native_timing_suggest(timing->native);
    return timed_name_check(name, error);
}

static bool start_command(struct timing *timing, const struct held_command *command, GError **error)
{
    timing->launched = true;
    bool is_script = true;
    if (!java_timing_set_command_user(timing->java, command->uid, command->gid, error))
        return false;
    if ((!timing->wants_java || has_native_names(timing)) &&
        !native_timing_add_command(timing->native, command, &is_script, error))
        return false;
    for (guint i = 0; i < timing->names->len; i++) {
        const struct timed_name *name = timing->names->pdata[i];
        bool may_come = is_script || name->file || (name->may_be_java && timing->wants_java);
        if ((name->obstacle || !may_come) && !check_name(timing, name, error))
            return false;
    }
    timing->members = members_of_processes(&command->pid, 1, FAMILY_LAUNCHED);
    return true;
}

static bool is_chosen(const struct capture_target *target, pid_t pid)
{
    for (size_t i = 0; i < target->pid_count; i++) {
        if (target->pids[i] == pid)
            return true;
    }
    return false;
}

static bool add_chosen(struct timing *timing, pid_t pid, GError **error)
{
    AUTO_FD root_fd = procfs_open_root(pid, NULL);
    if (root_fd < 0 && errno == EACCES && geteuid() != 0)
        return fail(error, "process %d is another user's; run hearth with sudo", pid);
    return add_process(timing, pid, false, error);
}

static bool start_running(struct timing *timing, const struct capture_target *target, GError **error)
{
    enum family family = target->with_children ? FAMILY_WHOLE : FAMILY_FROM_NOW;
    timing->members = target->pid_count ? members_of_processes(target->pids, target->pid_count, family)
                                        : members_of_cgroup(target->cgroup_path);
    const GArray *pids = members_list(timing->members);
    for (guint i = 0; i < pids->len; i++) {
        if (!is_chosen(target, g_array_index(pids, pid_t, i)))
            try_process(timing, g_array_index(pids, pid_t, i), false);
        else if (!add_chosen(timing, g_array_index(pids, pid_t, i), error))
            return false;
    }
    return timing_check_names(timing, error);
}

bool timing_start(struct timing *timing, const struct capture_target *target, uid_t uid, gid_t gid,
                  GError **error)
{
    pid_t held = target->scope == CAPTURE_COMMAND ? target->pids[0] : 0;
    if (held ? !start_command(timing, &(struct held_command){held, target->program, uid, gid}, error)
             : !start_running(timing, target, error))
        return false;
    native_timing_start(timing->native, held);
    timing->start_unix_ns = clock_unix_ns();
    timing->start_ns = clock_monotonic_ns();
    return true;
}

static gboolean forget_if_gone(void *pid, void *progress, void *data)
{
    (void)progress;
    struct timing *timing = data;
    if (members_has(timing->members, GPOINTER_TO_INT(pid)))
        return FALSE;
    native_timing_remove_process(timing->native, GPOINTER_TO_INT(pid));
    return TRUE;
}

size_t timing_look_again(struct timing *timing)
{
    const GArray *pids = members_list(timing->members);
    g_hash_table_foreach_remove(timing->progress, forget_if_gone, timing);
    for (guint i = 0; i < pids->len; i++)
        try_process(timing, g_array_index(pids, pid_t, i), true);
    return pids->len;
}

bool timing_wants_java(const struct timing *timing)
{
    return timing->wants_java;
}

GArray *timing_slow_stretches(struct timing *timing)
{
    GArray *stretches = g_array_new(FALSE, FALSE, sizeof(struct kept_stretch));
    native_timing_list_slow_stretches(timing->native, stretches);
    java_timing_list_slow_stretches(timing->java, stretches);
    return stretches;
}

struct profile *timing_finish(struct timing *timing)
{
    profile_add_window(timing->profile,
                       (struct window){timing->start_unix_ns, clock_monotonic_ns() - timing->start_ns});
    /* A table with no calls in it is an answer too. */
    calls_add(timing->profile, 0, 0, &(struct call_figures){0});
    native_timing_finish(timing->native);
    java_timing_finish(timing->java, members_list(timing->members)->len > 0);
    size_t samples;
    profile_samples(timing->profile, &samples);
    for (guint i = 0; i < timing->names->len; i++) {
        const struct timed_name *name = timing->names->pdata[i];
        if (name->matched && name->obstacle)
            notice("%s", name->obstacle);
        if (name->matched && samples && !timed_name_was_called(name, timing->profile))
            notice("no call of '%s' was seen", name->text);
    }
    return timing->profile;
}

bool timing_check_names(struct timing *timing, GError **error)
{
    for (guint i = 0; i < timing->names->len; i++) {
        const struct timed_name *name = timing->names->pdata[i];
        if (!name->matched && name->may_be_java && timing->launched && timing->wants_java &&
            !java_timing_met_jvm(timing->java))
            return fail(
                error,
                "'%s' names a Java method, but the command started no JVM that took JAVA_TOOL_OPTIONS; "
                "for a native function write FILE:%s",
                name->text, name->text);
        if (!check_name(timing, name, error))
            return false;
    }
    return true;
}
