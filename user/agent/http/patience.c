#include "agent/http/patience.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "base/thread.h"

struct patience {
    int client_fd, end_fd, seconds;
    GThread *thread;
    atomic_bool is_lost;
};

static void *watch(void *data)
{
    struct patience *patience = data;
    struct pollfd watched[] = {{patience->client_fd, POLLRDHUP, 0}, {patience->end_fd, POLLIN, 0}};
    while (poll(watched, G_N_ELEMENTS(watched), patience->seconds * 1000) < 0 && errno == EINTR)
        continue;
    patience->is_lost = true;
    return NULL;
}

struct patience *patience_start(int client_fd, int seconds, GError **error)
{
    AUTO(patience) patience = g_new0(struct patience, 1);
    patience->client_fd = client_fd;
    patience->seconds = seconds;
    patience->end_fd = eventfd(0, EFD_CLOEXEC);
    if (patience->end_fd < 0) {
        error_set_errno(error, "cannot watch the request");
        return NULL;
    }
    patience->thread = thread_try_without_signals("hearth-patience", watch, patience, error);
    return patience->thread ? g_steal_pointer(&patience) : NULL;
}

void patience_end(struct patience *patience)
{
    if (!patience)
        return;
    if (patience->thread) {
        eventfd_write(patience->end_fd, 1);
        g_thread_join(patience->thread);
    }
    fd_close(&patience->end_fd);
    g_free(patience);
}

const atomic_bool *patience_is_lost(const struct patience *patience)
{
    return &patience->is_lost;
}
