#include "agent/routes/live.h"

#include <sys/eventfd.h>

#include "agent/http/http.h"
#include "agent/slice.h"
#include "base/clock.h"
#include "base/lock.h"

enum {
    MOST_LISTENERS = 8
};

/* A cut costs a drain of the kernel's maps, so requests that come in a burst share one. */
#define CUT_SPACING_NS (250 * NS_PER_MS)

struct listener {
    int64_t duration_ns;
    int64_t asked_ns;
    int64_t start_ns; /* 0 until the first cut */
    struct profile *profile;
    bool done;
};

struct live {
    const GPtrArray *labels;
    int wake_fd;
    GMutex lock;
    GCond changed;
    GPtrArray *listeners;
    int64_t last_cut_ns;
    bool closed;
};

struct live *live_create(const GPtrArray *labels, GError **error)
{
    int wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (wake_fd < 0) {
        error_set_errno(error, "cannot make an event descriptor");
        return NULL;
    }
    struct live *live = g_new(struct live, 1);
    *live = (struct live){.labels = labels, .wake_fd = wake_fd, .listeners = g_ptr_array_new()};
    g_mutex_init(&live->lock);
    g_cond_init(&live->changed);
    return live;
}

void live_destroy(struct live *live)
{
    if (!live)
        return;
    fd_close(&live->wake_fd);
    g_mutex_clear(&live->lock);
    g_cond_clear(&live->changed);
    g_ptr_array_unref(live->listeners);
    g_free(live);
}

struct profile *live_record(struct live *live, int64_t duration_ns, int client_fd, GError **error)
{
    LOCK_FOR_SCOPE(&live->lock);
    if (live->listeners->len == MOST_LISTENERS) {
        error_set(error, HEARTH_ERROR_FAILED, "%d live profiles are being taken already", MOST_LISTENERS);
        return NULL;
    }
    AUTO(profile) profile = profile_create();
    struct listener listener = {
        .duration_ns = duration_ns, .asked_ns = clock_monotonic_ns(), .profile = profile};
    g_ptr_array_add(live->listeners, &listener);
    eventfd_write(live->wake_fd, 1);
    while (!listener.done && !live->closed && !http_has_hung_up(client_fd))
        g_cond_wait_until(&live->changed, &live->lock, g_get_monotonic_time() + G_TIME_SPAN_SECOND);
    g_ptr_array_remove(live->listeners, &listener);
    if (listener.done)
        return g_steal_pointer(&profile);
    error_set(error, HEARTH_ERROR_FAILED, live->closed ? "the agent is stopping" : "the client has hung up");
    return NULL;
}

int live_fd(const struct live *live)
{
    return live->wake_fd;
}

int64_t live_deadline_ns(struct live *live)
{
    eventfd_t wake_ups;
    eventfd_read(live->wake_fd, &wake_ups);
    LOCK_FOR_SCOPE(&live->lock);
    int64_t deadline_ns = INT64_MAX;
    for (guint i = 0; i < live->listeners->len; i++) {
        const struct listener *listener = live->listeners->pdata[i];
        if (!listener->start_ns)
            deadline_ns = MIN(deadline_ns, live->last_cut_ns + CUT_SPACING_NS);
        else if (!listener->done)
            deadline_ns = MIN(deadline_ns, listener->start_ns + listener->duration_ns);
    }
    return deadline_ns;
}

void live_add_slice(struct live *live, const struct profile *slice, int64_t cut_ns)
{
    LOCK_FOR_SCOPE(&live->lock);
    live->last_cut_ns = cut_ns;
    for (guint i = 0; i < live->listeners->len; i++) {
        struct listener *listener = live->listeners->pdata[i];
        if (!listener->start_ns) {
            listener->start_ns = listener->asked_ns <= cut_ns ? cut_ns : 0;
        } else if (!listener->done) {
            slice_add(listener->profile, slice,
                      &(struct slice_options){.event = "cpu", .labels = live->labels});
            listener->done = cut_ns >= listener->start_ns + listener->duration_ns;
            if (listener->done)
                profile_add_window(listener->profile,
                                   calendar_window(&(struct calendar){0}, listener->start_ns, cut_ns));
        }
    }
    g_cond_broadcast(&live->changed);
}

void live_close(struct live *live)
{
    LOCK_FOR_SCOPE(&live->lock);
    live->closed = true;
    g_cond_broadcast(&live->changed);
}
