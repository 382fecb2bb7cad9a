#include "cli/target/launch.h"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/invoker.h"

enum {
    EXIT_NOT_RUN = 127
};

struct launch {
    char **argv;
    char **environment;
    char *program;
    bool changes_user;
    uid_t uid;
    gid_t gid;
    gid_t *groups;
    int group_count;
    struct rlimit locked_memory; /* as it was before libbpf lifted it */
    pid_t pid;
    int gate_fd; /* a byte lets the process go on; an errno comes back if it cannot */
};

static void adopt_account(struct launch *launch, const struct passwd *account)
{
    getgrouplist(account->pw_name, launch->gid, NULL, &launch->group_count);
    launch->groups = g_new0(gid_t, launch->group_count + 1);
    getgrouplist(account->pw_name, launch->gid, launch->groups, &launch->group_count);
    launch->environment = g_environ_setenv(launch->environment, "HOME", account->pw_dir, TRUE);
    launch->environment = g_environ_setenv(launch->environment, "USER", account->pw_name, TRUE);
    launch->environment = g_environ_setenv(launch->environment, "LOGNAME", account->pw_name, TRUE);
}

static bool choose_user(struct launch *launch, const char *user, GError **error)
{
    const struct passwd *account = NULL;
    guint64 number;
    if (!user) {
        if (!invoker_under_sudo(&launch->uid, &launch->gid))
            return true;
        account = getpwuid(launch->uid);
    } else if ((account = getpwnam(user))) {
        launch->uid = account->pw_uid;
        launch->gid = account->pw_gid;
    } else if (g_ascii_string_to_unsigned(user, 10, 0, G_MAXUINT32 - 1, &number, NULL)) {
        launch->uid = (uid_t)number;
        account = getpwuid(launch->uid);
        launch->gid = account ? account->pw_gid : (gid_t)number;
    } else {
        return fail(error, "there is no user '%s'", user);
    }
    launch->changes_user = launch->uid != geteuid();
    if (account && launch->changes_user)
        adopt_account(launch, account);
    return true;
}

static bool find_program(struct launch *launch, GError **error)
{
    const char *name = launch->argv[0];
    launch->program = g_find_program_in_path(name);
    if (launch->program)
        return true;
    if (!strchr(name, '/'))
        return fail(error, "cannot run %s: it is not in PATH", name);
    return fail(error, "cannot run %s: %s", name,
                access(name, F_OK) == 0 ? "it is not an executable file" : g_strerror(errno));
}

/* Those of hearth's push destinations are not the command's to see. */
static char **environment_without_credentials(void)
{
    g_autoptr(GStrvBuilder) kept = g_strv_builder_new();
    for (char **variable = environ; *variable; variable++) {
        if (!g_regex_match_simple("^HEARTH_(CLICKHOUSE|PYROSCOPE|OTLP)_", *variable, G_REGEX_RAW, 0))
            g_strv_builder_add(kept, *variable);
    }
    return g_strv_builder_end(kept);
}

struct launch *launch_create(char *const *argv, const char *user, GError **error)
{
    struct launch *launch = g_new0(struct launch, 1);
    launch->argv = g_strdupv((char **)argv);
    launch->environment = environment_without_credentials();
    launch->gate_fd = -1;
    getrlimit(RLIMIT_MEMLOCK, &launch->locked_memory);
    if (find_program(launch, error) && choose_user(launch, user, error))
        return launch;
    launch_destroy(launch);
    return NULL;
}

void launch_destroy(struct launch *launch)
{
    if (!launch)
        return;
    if (launch->gate_fd >= 0) {
        shutdown(launch->gate_fd, SHUT_RDWR);
        fd_close(&launch->gate_fd);
        waitpid(launch->pid, NULL, 0);
    }
    g_strfreev(launch->argv);
    g_strfreev(launch->environment);
    g_free(launch->program);
    g_free(launch->groups);
    g_free(launch);
}

static bool become_user(const struct launch *launch)
{
    return !launch->changes_user || (setgroups((size_t)launch->group_count, launch->groups) == 0 &&
                                     setgid(launch->gid) == 0 && setuid(launch->uid) == 0);
}

G_GNUC_NORETURN static void run_child(const struct launch *launch, int gate_fd, const sigset_t *mask)
{
    char go;
    if (read(gate_fd, &go, 1) != 1)
        _exit(EXIT_NOT_RUN);
    setrlimit(RLIMIT_MEMLOCK, &launch->locked_memory);
    if (become_user(launch) && sigprocmask(SIG_SETMASK, mask, NULL) == 0)
        execvpe(launch->program, launch->argv, launch->environment);
    int cause = errno;
    send(gate_fd, &cause, sizeof(cause), MSG_NOSIGNAL);
    _exit(EXIT_NOT_RUN);
}

bool launch_hold(struct launch *launch, const sigset_t *mask, GError **error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return fail_errno(error, "cannot launch %s", launch->argv[0]);
    AUTO_FD ours = ends[0];
    AUTO_FD theirs = ends[1];
    launch->pid = fork();
    if (launch->pid < 0)
        return fail_errno(error, "cannot launch %s", launch->argv[0]);
    if (launch->pid == 0) {
        fd_close(&ours);
        run_child(launch, theirs, mask);
    }
    launch->gate_fd = fd_steal(&ours);
    return true;
}

bool launch_release(struct launch *launch, GError **error)
{
    int cause = 0;
    if (send(launch->gate_fd, "", 1, MSG_NOSIGNAL) != 1)
        return fail_errno(error, "cannot run %s", launch->argv[0]);
    bool failed = TEMP_FAILURE_RETRY(read(launch->gate_fd, &cause, sizeof(cause))) > 0;
    /* The program itself was found beforehand. */
    if (failed && cause == ENOENT)
        return fail(error, "cannot run %s: its interpreter or dynamic loader is missing", launch->argv[0]);
    if (failed)
        return fail(error, "cannot run %s%s: %s", launch->argv[0],
                    launch->changes_user ? " as that user (see --user)" : "", g_strerror(cause));
    fd_close(&launch->gate_fd);
    return true;
}

const char *launch_program(const struct launch *launch)
{
    return launch->program;
}

void launch_user(const struct launch *launch, uid_t *uid, gid_t *gid)
{
    *uid = launch->changes_user ? launch->uid : geteuid();
    *gid = launch->changes_user ? launch->gid : getegid();
}

pid_t launch_pid(const struct launch *launch)
{
    return launch->pid;
}
