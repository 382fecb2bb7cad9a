#include "agent/watchdog.h"

#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/notice.h"
#include "base/thread.h"

enum {
    REPORTS_PER_TIMEOUT = 4,
    /* So that the status that systemctl shows is recent. */
    LONGEST_PAUSE_MS = 10000,
};

struct watchdog {
    struct health *health;
    struct sockaddr_un address;
    socklen_t address_size;
    int pause_ms;
    int socket_fd, stop_fd;
    GThread *thread;
    bool asks_for_restart, cannot_send; /* as last logged */
};

/* 0 when it is not set, or no number. */
static guint64 number_in_environment(const char *name)
{
    guint64 number;
    const char *text = g_getenv(name);
    return text && g_ascii_string_to_unsigned(text, 10, 0, G_MAXUINT64, &number, NULL) ? number : 0;
}

/* A path, or after @ a name in the abstract namespace. */
static bool set_address(struct watchdog *watchdog, const char *name, GError **error)
{
    size_t length = strlen(name);
    if ((name[0] != '/' && name[0] != '@') || length >= sizeof(watchdog->address.sun_path))
        return fail(error, "NOTIFY_SOCKET names no Unix socket");
    watchdog->address.sun_family = AF_UNIX;
    memcpy(watchdog->address.sun_path, name, length + 1);
    if (name[0] == '@')
        watchdog->address.sun_path[0] = '\0';
    watchdog->address_size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length);
    return true;
}

static bool open_descriptors(struct watchdog *watchdog, GError **error)
{
    watchdog->socket_fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    watchdog->stop_fd = eventfd(0, EFD_CLOEXEC);
    return (watchdog->socket_fd >= 0 && watchdog->stop_fd >= 0) ||
           fail_errno(error, "cannot make its socket");
}

/* It sends before it logs, since the log may be what hangs. */
static void report(struct watchdog *watchdog)
{
    struct health_report health = health_check(watchdog->health, clock_monotonic_ns());
    g_autofree char *status = g_utf8_make_valid(health.fault ? health.fault : "ok", -1);
    g_free(health.fault);
    g_autofree char *message = g_strconcat(health.calls_for_restart ? "" : "WATCHDOG=1\n",
                                           "STATUS=", g_strdelimit(status, "\n", ' '), NULL);
    bool sent = sendto(watchdog->socket_fd, message, strlen(message), MSG_NOSIGNAL,
                       (struct sockaddr *)&watchdog->address, watchdog->address_size) >= 0;
    if (!sent && !watchdog->cannot_send)
        notice("cannot reach the watchdog: %s", g_strerror(errno));
    if (health.calls_for_restart && !watchdog->asks_for_restart)
        notice("%s; the watchdog will restart the agent if that lasts", status);
    watchdog->cannot_send = !sent;
    watchdog->asks_for_restart = health.calls_for_restart;
}

static void *run(void *data)
{
    struct watchdog *watchdog = data;
    struct pollfd stop = {.fd = watchdog->stop_fd, .events = POLLIN};
    do
        report(watchdog);
    while (poll(&stop, 1, watchdog->pause_ms) <= 0);
    return NULL;
}

struct watchdog *watchdog_start(struct health *health)
{
    const char *socket_name = g_getenv("NOTIFY_SOCKET");
    guint64 timeout_us = number_in_environment("WATCHDOG_USEC"), pid = number_in_environment("WATCHDOG_PID");
    if (!socket_name || !timeout_us || (pid && pid != (guint64)getpid()))
        return NULL;
    struct watchdog *watchdog = g_new(struct watchdog, 1);
    *watchdog = (struct watchdog){.health = health, .socket_fd = -1, .stop_fd = -1};
    watchdog->pause_ms = (int)CLAMP(timeout_us / 1000 / REPORTS_PER_TIMEOUT, 1, LONGEST_PAUSE_MS);
    g_autoptr(GError) cause = NULL;
    if (set_address(watchdog, socket_name, &cause) && open_descriptors(watchdog, &cause))
        watchdog->thread = thread_start_without_signals("hearth-watchdog", run, watchdog);
    else
        notice("cannot reach the watchdog: %s", cause->message);
    return watchdog;
}

void watchdog_stop(struct watchdog *watchdog)
{
    if (!watchdog)
        return;
    if (watchdog->thread) {
        eventfd_write(watchdog->stop_fd, 1);
        g_thread_join(watchdog->thread);
    }
    fd_close(&watchdog->socket_fd);
    fd_close(&watchdog->stop_fd);
    g_free(watchdog);
}
