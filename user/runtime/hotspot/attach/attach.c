#include "runtime/hotspot/attach/attach.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "process/members.h"

enum {
    LISTENER_PATIENCE_S = 15,
    ANSWER_PATIENCE_S = 60,
    START_PATIENCE_S = 3,
    POLL_US = 5000,
    MAX_ANSWER_BYTES = 256 << 20,
    ARGUMENTS = 3,
};

struct peer {
    pid_t pid;
    struct procfs_status status;
    int tmp_fd;
};

/* The raw calls change this thread alone, where the C library's would change them all. */
static bool act_as(uid_t uid, gid_t gid)
{
    if (geteuid() == uid && getegid() == gid)
        return true;
    return syscall(SYS_setresuid, -1, 0, -1) == 0 && syscall(SYS_setresgid, -1, gid, -1) == 0 &&
           syscall(SYS_setresuid, -1, uid, -1) == 0;
}

/* Runs `action` as the JVM's user, since JDK 8 heeds no other, not even root. Gives its result and errno. */
static int as_owner(const struct peer *peer, int (*action)(int fd, const char *name), int fd,
                    const char *name)
{
    uid_t uid = geteuid();
    gid_t gid = getegid();
    int result = act_as(peer->status.uid, peer->status.gid) ? action(fd, name) : -1, cause = errno;
    if (!act_as(uid, gid))
        g_error("cannot take back hearth's own user: %s", g_strerror(errno));
    errno = cause;
    return result;
}

static int create_file(int directory_fd, const char *name)
{
    int fd = openat(directory_fd, name, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600);
    return fd < 0 ? -1 : close(fd);
}

static int connect_to(int socket_fd, const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    g_strlcpy(address.sun_path, path, sizeof(address.sun_path));
    return connect(socket_fd, (struct sockaddr *)&address, sizeof(address));
}

static bool open_peer(struct peer *peer, pid_t pid, GError **error)
{
    *peer = (struct peer){.pid = pid, .tmp_fd = -1};
    AUTO_FD root_fd = procfs_open_root(pid, error);
    if (root_fd < 0 || !procfs_read_status(pid, &peer->status, error))
        return false;
    if (jvm_vendor_of(pid) != JVM_VENDOR_HOTSPOT)
        return fail(error, "it is not a running HotSpot JVM");
    if (peer->status.state == 'T' || peer->status.state == 't')
        return fail(error, "it is stopped");
    peer->tmp_fd = rooted_open_path(root_fd, "/tmp", O_DIRECTORY);
    return peer->tmp_fd >= 0 || fail_errno(error, "its /tmp, where it would listen, cannot be opened");
}

/* An O_PATH descriptor of the JVM's socket, or -1. */
static int find_socket(const struct peer *peer)
{
    g_autofree char *name = g_strdup_printf(".java_pid%d", peer->status.namespace_pid);
    AUTO_FD fd = openat(peer->tmp_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat info;
    bool is_its =
        fd >= 0 && fstat(fd, &info) == 0 && S_ISSOCK(info.st_mode) && info.st_uid == peer->status.uid;
    return is_its ? fd_steal(&fd) : -1;
}

/* A connection, or -1. Containers that share a /tmp may share a socket's name, so the listener is checked. */
static int try_to_connect(const struct peer *peer)
{
    AUTO_FD path_fd = find_socket(peer);
    AUTO_FD fd = path_fd < 0 ? -1 : socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    struct timeval patience = {.tv_sec = ANSWER_PATIENCE_S};
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", path_fd);
    struct ucred listener;
    socklen_t size = sizeof(listener);
    bool connected = as_owner(peer, connect_to, fd, path) == 0 &&
                     getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &listener, &size) == 0 &&
                     listener.pid == peer->pid;
    return connected ? fd_steal(&fd) : -1;
}

static bool check_listener_can_start(const struct peer *peer, GError **error)
{
    if (faccessat(peer->tmp_fd, ".", W_OK, AT_EACCESS) != 0)
        return fail_errno(error, "its /tmp, where it would listen, cannot be written");
    return jvm_check_signal(peer->pid, JVM_VENDOR_HOTSPOT, error);
}

/* SIGQUIT makes the JVM listen if this file exists, and otherwise print its threads. */
static int start_listener(const struct peer *peer, GError **error)
{
    g_autofree char *trigger = g_strdup_printf(".attach_pid%d", peer->status.namespace_pid);
    if (!check_listener_can_start(peer, error))
        return -1;
    unlinkat(peer->tmp_fd, trigger, 0);
    if (as_owner(peer, create_file, peer->tmp_fd, trigger) != 0) {
        error_set_errno(error, "/tmp/%s cannot be made as its user", trigger);
        return -1;
    }
    int fd = -1;
    if (jvm_signal(peer->pid, JVM_VENDOR_HOTSPOT, error)) {
        int64_t deadline_ns = clock_monotonic_ns() + LISTENER_PATIENCE_S * NS_PER_S;
        while ((fd = try_to_connect(peer)) < 0 && clock_monotonic_ns() < deadline_ns &&
               process_is_alive(peer->pid))
            g_usleep(POLL_US);
        if (fd < 0)
            error_set(error, HEARTH_ERROR_FAILED, "it did not open its attach socket");
    }
    unlinkat(peer->tmp_fd, trigger, 0);
    return fd;
}

static bool receive(int fd, GString *answer, GError **error)
{
    char buffer[16384];
    /* The socket's own time-out starts again with every byte. */
    int64_t deadline_ns = clock_monotonic_ns() + ANSWER_PATIENCE_S * NS_PER_S;
    for (ssize_t got; (got = TEMP_FAILURE_RETRY(recv(fd, buffer, sizeof(buffer), 0))) != 0;) {
        if ((got < 0 && errno == EAGAIN) || clock_monotonic_ns() > deadline_ns)
            return fail(error, "it did not answer within %d s", ANSWER_PATIENCE_S);
        if (got < 0)
            return fail_errno(error, "its answer broke off");
        if (answer->len > MAX_ANSWER_BYTES)
            return fail(error, "its answer is longer than %d MiB", MAX_ANSWER_BYTES >> 20);
        g_string_append_len(answer, buffer, got);
    }
    return true;
}

/* A request is the protocol's version, an operation and three arguments; an answer, a status line and text.
 */
static bool converse(int fd, const char *operation, const char *const arguments[ARGUMENTS], GString *answer,
                     GError **error)
{
    g_autoptr(GString) request = g_string_new_len("1", 2);
    g_string_append_c(g_string_append(request, operation), '\0');
    for (int i = 0; i < ARGUMENTS; i++)
        g_string_append_c(g_string_append(request, arguments[i] ? arguments[i] : ""), '\0');
    if (send(fd, request->str, request->len, MSG_NOSIGNAL) != (ssize_t)request->len)
        return fail_errno(error, "it did not take the request");
    if (!receive(fd, answer, error))
        return false;
    if (!g_str_has_prefix(answer->str, "0\n")) {
        const char *reason = g_strstrip(answer->str + strcspn(answer->str, "\n"));
        return fail(error, "it refused%s%.300s", *reason ? ": " : "", reason);
    }
    g_string_erase(answer, 0, 2);
    return true;
}

static char *request(pid_t pid, const char *operation, const char *const arguments[ARGUMENTS], GError **error)
{
    struct peer peer;
    AUTO_FD fd = -1;
    if (open_peer(&peer, pid, error) && (fd = try_to_connect(&peer)) < 0)
        fd = start_listener(&peer, error);
    fd_close(&peer.tmp_fd);
    g_autoptr(GString) answer = g_string_new(NULL);
    if (fd >= 0 && converse(fd, operation, arguments, answer, error))
        return g_string_free(g_steal_pointer(&answer), FALSE);
    g_prefix_error(error, "cannot attach to process %d: ", pid);
    return NULL;
}

bool jvm_attach_check(pid_t pid, GError **error)
{
    struct peer peer;
    if (!open_peer(&peer, pid, error))
        return false;
    AUTO_FD socket_fd = find_socket(&peer);
    bool possible = socket_fd >= 0 || check_listener_can_start(&peer, error);
    fd_close(&peer.tmp_fd);
    return possible;
}

char *jvm_attach_thread_dump(pid_t pid, GError **error)
{
    return request(pid, "threaddump", (const char *[ARGUMENTS]){NULL}, error);
}

bool jvm_attach_load_agent(pid_t pid, const char *jar, const char *options, GError **error)
{
    /* A JVM listens before it can run an agent. This thread is among the last that it starts. */
    int64_t deadline_ns = clock_monotonic_ns() + START_PATIENCE_S * NS_PER_S;
    while (!jvm_has_thread(pid, "VM Periodic Task Thread") && clock_monotonic_ns() < deadline_ns)
        g_usleep(POLL_US);
    g_autofree char *agent = g_strconcat(jar, "=", options, NULL);
    g_autofree char *answer =
        request(pid, "load", (const char *[ARGUMENTS]){"instrument", "false", agent}, error);
    if (!answer)
        return false;
    /* JDK 8 gives the bare code. */
    g_strstrip(answer);
    return strcmp(answer, "return code: 0") == 0 || strcmp(answer, "0") == 0 ||
           fail(error, "process %d did not load the Java agent: %.300s", pid, answer);
}
