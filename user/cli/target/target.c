#include "cli/target/target.h"

#include <linux/magic.h>
#include <poll.h>
#include <sys/pidfd.h>
#include <sys/signalfd.h>
#include <sys/vfs.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/notice.h"
#include "cli/target/launch.h"
#include "process/members.h"
#include "process/procfs.h"

/* How often to look at what cannot be waited for: a cgroup's directory, and followed children. */
#define LOOK_AGAIN_NS (50 * NS_PER_MS)

struct target {
    char **pid_lists;
    char *cgroup;
    char *user;
    gboolean all;
    gboolean children;
    gboolean follow;

    struct capture_target for_capture;
    char *description;
    char *left_out;
    GArray *pids;
    GArray *pidfds; /* of those that still run */
    struct launch *launch;
    int signal_fd;

    struct signalfd_siginfo interruption;
    bool released;
    bool told_to_end;
    bool reaped;
    int wait_status;
};

struct target *target_create(void)
{
    struct target *target = g_new0(struct target, 1);
    target->pids = g_array_new(FALSE, FALSE, sizeof(pid_t));
    target->pidfds = g_array_new(FALSE, FALSE, sizeof(int));
    g_array_set_clear_func(target->pidfds, (GDestroyNotify)fd_close);
    target->signal_fd = -1;
    return target;
}

void target_destroy(struct target *target)
{
    if (!target)
        return;
    launch_destroy(target->launch);
    fd_close(&target->signal_fd);
    g_array_unref(target->pidfds);
    g_array_unref(target->pids);
    g_strfreev(target->pid_lists);
    g_free(target->cgroup);
    g_free(target->user);
    g_free(target->description);
    g_free(target->left_out);
    g_free(target);
}

GOptionGroup *target_options(struct target *target)
{
    const GOptionEntry entries[] = {
        {"pid", 'p', 0, G_OPTION_ARG_FILENAME_ARRAY, &target->pid_lists,
         "These processes, and the children that they start", "PID[,PID]..."},
        {"children", 0, 0, G_OPTION_ARG_NONE, &target->children,
         "With -p, also the descendants that exist already", NULL},
        {"cgroup", 0, 0, G_OPTION_ARG_FILENAME, &target->cgroup, "This cgroup and those below it", "PATH"},
        {"all", 'a', 0, G_OPTION_ARG_NONE, &target->all, "The whole machine", NULL},
        {"user", 0, 0, G_OPTION_ARG_FILENAME, &target->user,
         "Run the command after -- as this user (default: who ran sudo)", "NAME"},
        {"follow", 0, 0, G_OPTION_ARG_NONE, &target->follow, "Go on until the target's last child exits",
         NULL},
        G_OPTION_ENTRY_NULL,
    };
    GOptionGroup *group =
        g_option_group_new("target", "Target:", "Show the options that choose a target", NULL, NULL);
    g_option_group_add_entries(group, entries);
    return group;
}

void target_take_children(struct target *target)
{
    target->children = TRUE;
}

bool target_is_named(const struct target *target)
{
    return target->pid_lists || target->cgroup || target->all;
}

static bool refuse_thread(pid_t tid, GError **error)
{
    struct procfs_status status;
    if (!procfs_read_status(tid, &status, NULL))
        return fail(error, "there is no process with PID %d", tid);
    return fail(error, "%d is a thread, not a process; give -p %d", tid, status.tgid);
}

static bool watch_process(struct target *target, pid_t pid, GError **error)
{
    int pidfd = pidfd_open(pid, 0);
    if (pidfd < 0 && errno == ESRCH)
        return fail(error, "there is no process with PID %d", pid);
    if (pidfd < 0 && (errno == EINVAL || errno == ENOENT))
        return refuse_thread(pid, error);
    if (pidfd < 0)
        return fail_errno(error, "cannot watch process %d", pid);
    g_array_append_val(target->pidfds, pidfd);
    g_array_append_val(target->pids, pid);
    target->for_capture.pids = (const pid_t *)target->pids->data;
    target->for_capture.pid_count = target->pids->len;
    return true;
}

static bool resolve_processes(struct target *target, GError **error)
{
    g_autofree char *joined = g_strjoinv(",", target->pid_lists);
    g_auto(GStrv) words = g_strsplit_set(joined, ", \n", -1);
    for (char **word = words; *word; word++) {
        guint64 pid;
        if (!**word)
            continue;
        if (!g_ascii_string_to_unsigned(*word, 10, 1, G_MAXINT32, &pid, NULL))
            return fail_usage(error, "'%s' is not a PID", *word);
        if (!watch_process(target, (pid_t)pid, error))
            return false;
    }
    target->for_capture.scope = CAPTURE_PROCESSES;
    target->for_capture.with_children = target->children;
    g_autofree char *name =
        target->pids->len == 1 ? procfs_read(target->for_capture.pids[0], "comm", 64, NULL, NULL) : NULL;
    const char *family = target->children ? " with children" : "";
    target->description = name ? g_strdup_printf("PID %s (%s)%s", joined, g_strchomp(name), family)
                               : g_strconcat("PID ", joined, family, NULL);
    return target->pids->len > 0 || fail_usage(error, "-p was given no PID");
}

static bool is_cgroup(const char *path)
{
    struct statfs filesystem;
    return statfs(path, &filesystem) == 0 && g_file_test(path, G_FILE_TEST_IS_DIR) &&
           (filesystem.f_type == CGROUP2_SUPER_MAGIC || filesystem.f_type == CGROUP_SUPER_MAGIC);
}

/* The path may also be as /proc/PID/cgroup gives it, from the root of the unified hierarchy. A container
 * with a cgroup namespace of its own has only its own cgroup mounted, and finds the rest in the first
 * process's root. */
static bool resolve_cgroup(struct target *target, GError **error)
{
    static const char *const roots[] = {"", "/sys/fs/cgroup", "/sys/fs/cgroup/unified",
                                        "/proc/1/root/sys/fs/cgroup", "/proc/1/root/sys/fs/cgroup/unified"};
    for (size_t i = 0; i < G_N_ELEMENTS(roots); i++) {
        g_autofree char *path = g_build_filename(roots[i], target->cgroup, NULL);
        if (!is_cgroup(path))
            continue;
        g_free(target->cgroup);
        target->for_capture.cgroup_path = target->cgroup = g_steal_pointer(&path);
        target->for_capture.scope = CAPTURE_CGROUP;
        target->description = g_strconcat("cgroup ", target->cgroup, NULL);
        return true;
    }
    return fail(error, "%s is not a cgroup; give a directory under /sys/fs/cgroup", target->cgroup);
}

static bool resolve_command(struct target *target, char *const *argv, GError **error)
{
    if (!argv[0])
        return fail_usage(error, "no command follows --");
    target->launch = launch_create(argv, target->user, error);
    if (!target->launch)
        return false;
    target->for_capture.scope = CAPTURE_COMMAND;
    target->for_capture.program = launch_program(target->launch);
    target->description = g_strjoinv(" ", (char **)argv);
    return true;
}

bool target_resolve(struct target *target, char *const *launch, bool machine_by_default, GError **error)
{
    int chosen = !!target->pid_lists + !!target->cgroup + !!target->all + !!launch;
    if (chosen > 1 || (chosen == 0 && !machine_by_default))
        return fail_usage(error, "give %s target: -p PID, --cgroup PATH, -a, or -- COMMAND",
                          chosen ? "only one" : "a");
    if (target->user && !launch)
        return fail_usage(error, "--user applies only to a command launched with -- COMMAND");
    if (launch)
        return resolve_command(target, launch, error);
    if (target->pid_lists)
        return resolve_processes(target, error);
    if (target->cgroup)
        return resolve_cgroup(target, error);
    target->for_capture.scope = CAPTURE_MACHINE;
    target->description = g_strdup("the whole machine");
    return true;
}

static void tell_of_children(struct target *target)
{
    g_autoptr(GArray) children = members_descendants(target->for_capture.pids, target->for_capture.pid_count);
    if (!children->len)
        return;
    target->left_out = g_strdup_printf("%u child process%s", children->len, children->len == 1 ? "" : "es");
    notice("leaving out %s of %s; add --children for those that run already", target->left_out,
           target->description);
}

bool target_prepare(struct target *target, GError **error)
{
    if (target->for_capture.scope == CAPTURE_PROCESSES && !target->children)
        tell_of_children(target);
    sigset_t ending, original;
    struct sigaction hangup;
    sigemptyset(&ending);
    sigaddset(&ending, SIGINT);
    sigaddset(&ending, SIGTERM);
    /* A blocked signal arrives even if it is ignored, which would defeat nohup. */
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        sigaddset(&ending, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &ending, &original);
    target->signal_fd = signalfd(-1, &ending, SFD_CLOEXEC | SFD_NONBLOCK);
    if (target->signal_fd < 0)
        return fail_errno(error, "cannot wait for signals");
    return !target->launch || (launch_hold(target->launch, &original, error) &&
                               watch_process(target, launch_pid(target->launch), error));
}

const struct capture_target *target_for_capture(const struct target *target)
{
    return &target->for_capture;
}

const char *target_description(const struct target *target)
{
    return target->description;
}

const char *target_left_out(const struct target *target)
{
    return target->left_out;
}

bool target_follows(const struct target *target)
{
    return target->follow;
}

void target_command_user(const struct target *target, uid_t *uid, gid_t *gid)
{
    launch_user(target->launch, uid, gid);
}

bool target_release(struct target *target, GError **error)
{
    target->released = !target->launch || launch_release(target->launch, error);
    return target->released;
}

static void note_exit(struct target *target, guint index)
{
    g_array_remove_index(target->pidfds, index);
    if (target->launch)
        target->reaped = waitpid(launch_pid(target->launch), &target->wait_status, 0) > 0;
}

/* Waits once: for a signal, for `also_fd`, or for the first of the processes that still run. */
static enum target_state poll_once(struct target *target, int64_t timeout_ns, int also_fd)
{
    struct pollfd fds[] = {
        {.fd = target->signal_fd, .events = POLLIN},
        {.fd = target->pidfds->len ? g_array_index(target->pidfds, int, 0) : -1, .events = POLLIN},
        {.fd = also_fd, .events = POLLIN},
    };
    struct timespec timeout = {.tv_sec = timeout_ns / NS_PER_S, .tv_nsec = timeout_ns % NS_PER_S};
    if (ppoll(fds, G_N_ELEMENTS(fds), &timeout, NULL) <= 0)
        return TARGET_RUNNING;
    if (fds[1].revents)
        note_exit(target, 0);
    if (fds[0].revents && read(target->signal_fd, &target->interruption, sizeof(target->interruption)) > 0)
        return TARGET_INTERRUPTED;
    return fds[2].revents ? TARGET_READABLE : TARGET_RUNNING;
}

static bool has_ended(const struct target *target, const struct capture *capture)
{
    if (target->for_capture.scope == CAPTURE_MACHINE)
        return false;
    if (target->for_capture.scope == CAPTURE_CGROUP)
        return access(target->cgroup, F_OK) != 0 && errno == ENOENT;
    return target->pidfds->len == 0 && !(target->follow && capture && capture_live_processes(capture) > 0);
}

enum target_state target_wait(struct target *target, const struct capture *capture, int64_t deadline_ns,
                              int also_fd)
{
    for (bool polled = false; !has_ended(target, capture); polled = true) {
        int64_t timeout_ns = MAX(deadline_ns - clock_monotonic_ns(), 0);
        if (timeout_ns == 0 && polled)
            return TARGET_RUNNING;
        if (target->for_capture.scope != CAPTURE_MACHINE && target->pidfds->len == 0)
            timeout_ns = MIN(timeout_ns, target->cgroup ? NS_PER_S : LOOK_AGAIN_NS);
        enum target_state state = poll_once(target, timeout_ns, also_fd);
        if (state != TARGET_RUNNING)
            return state;
    }
    return TARGET_ENDED;
}

static bool command_runs(const struct target *target)
{
    return target->launch && target->released && target->pidfds->len > 0;
}

static void pass_on_signal(const struct target *target)
{
    /* The terminal's Ctrl-C has reached the whole process group already. */
    if (target->interruption.ssi_signo == SIGINT && target->interruption.ssi_code == SI_KERNEL &&
        getpgid(launch_pid(target->launch)) == getpgrp())
        return;
    int signal = target->interruption.ssi_signo ? (int)target->interruption.ssi_signo : SIGTERM;
    pidfd_send_signal(g_array_index(target->pidfds, int, 0), signal, NULL, 0);
}

void target_end_command(struct target *target, int64_t patience_ns)
{
    if (command_runs(target))
        poll_once(target, 0, -1);
    if (command_runs(target) && !target->told_to_end) {
        pass_on_signal(target);
        target->told_to_end = true;
    }
    int64_t deadline_ns = add_saturating(clock_monotonic_ns(), patience_ns), left_ns = patience_ns;
    while (command_runs(target) && left_ns > 0 && poll_once(target, left_ns, -1) != TARGET_INTERRUPTED)
        left_ns = deadline_ns - clock_monotonic_ns();
}

int target_finish(struct target *target)
{
    target_end_command(target, NS_PER_S);
    if (command_runs(target)) {
        notice("waiting for the command (PID %d) to exit; interrupt again to leave it running",
               launch_pid(target->launch));
        target_end_command(target, INT64_MAX);
    }
    if (!target->launch || (target->told_to_end && !target->interruption.ssi_signo))
        return 0;
    if (!target->reaped)
        return 128 + (int)target->interruption.ssi_signo;
    return WIFSIGNALED(target->wait_status) ? 128 + WTERMSIG(target->wait_status)
                                            : WEXITSTATUS(target->wait_status);
}
