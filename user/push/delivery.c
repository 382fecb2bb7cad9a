/* Moves the store's windows to their destinations. The store is the only queue: a thread holds one window
 * while it sends, and none while it waits. */
#include <inttypes.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/notice.h"
#include "base/thread.h"
#include "push/push.h"
#include "push/sink.h"

#define DRAIN_NS (5 * NS_PER_S)
#define COMPLAINT_INTERVAL_NS (600 * NS_PER_S)

enum figure {
    FIGURE_SENT,
    FIGURE_REFUSED,
    FIGURE_EVICTED,
    FIGURE_FAILURES,
    FIGURE_UNSENT,
    FIGURE_LAST_SUCCESS,
    FIGURES,
};

static const struct {
    const char *name, *type, *help;
} families[FIGURES] = {
    {"sent_windows_total", "counter", "Windows that the destination accepted."},
    {"refused_windows_total", "counter", "Windows that it refused for good, wholly or in part."},
    {"evicted_windows_total", "counter", "Windows that left the store before they were sent."},
    {"failures_total", "counter", "Tries that failed and will be repeated."},
    {"unsent_windows", "gauge", "Windows that wait in the store."},
    {"last_success_timestamp_seconds", "gauge", "When it last accepted a window, or 0."},
};

struct destination {
    struct delivery *delivery;
    struct sink *sink;
    char *name;
    struct store_cursor *cursor;
    GThread *thread;
    _Atomic int64_t figures[FIGURES];

    /* The rest is the thread's own. */
    int64_t number; /* of the window that `attempt` is for */
    struct attempt attempt;
    unsigned failures; /* in a row */
    int64_t failure_told_ns, refusal_told_ns;
};

struct delivery {
    GPtrArray *destinations;
    int stop_fd; /* readable once stopping */
    atomic_bool stopping;
    atomic_bool cancel;
    GAsyncQueue *ended; /* each thread's last act */
};

/* Until the delivery stops, `fd` is readable or the time is up. Either may be negative for "none". */
static void wait_for(const struct delivery *delivery, int fd, int64_t timeout_ns)
{
    struct pollfd fds[] = {{.fd = delivery->stop_fd, .events = POLLIN}, {.fd = fd, .events = POLLIN}};
    poll(fds, G_N_ELEMENTS(fds), timeout_ns < 0 ? -1 : (int)(timeout_ns / NS_PER_MS));
}

/* A lasting fault must not flood the log. */
static bool is_time_to_tell(int64_t *told_ns)
{
    int64_t now_ns = clock_monotonic_ns();
    if (*told_ns && now_ns - *told_ns < COMPLAINT_INTERVAL_NS)
        return false;
    *told_ns = now_ns;
    return true;
}

static void note_success(struct destination *destination)
{
    if (destination->failure_told_ns)
        notice("delivery to %s has resumed", destination->name);
    destination->failure_told_ns = 0;
    destination->figures[FIGURE_SENT]++;
    destination->figures[FIGURE_LAST_SUCCESS] = clock_unix_ns() / NS_PER_S;
}

/* True when the window is done with, accepted or not. */
static bool deliver(struct destination *destination, const struct profile *window, GError **error)
{
    size_t count;
    profile_samples(window, &count);
    if (!count)
        return true;
    g_autoptr(GError) cause = NULL;
    if (destination->sink->send(destination->sink, window, destination->number, &destination->attempt,
                                &cause)) {
        note_success(destination);
        return true;
    }
    if (destination->attempt.verdict != VERDICT_REFUSED) {
        g_propagate_error(error, g_steal_pointer(&cause));
        return false;
    }
    destination->figures[FIGURE_REFUSED]++;
    if (is_time_to_tell(&destination->refusal_told_ns))
        notice("%s refused a window, which is skipped (%" PRId64 " so far): %s", destination->sink->kind,
               (int64_t)destination->figures[FIGURE_REFUSED], cause->message);
    return true;
}

static bool deliver_next(struct destination *destination, bool *is_idle, GError **error)
{
    AUTO(profile) window = NULL;
    int64_t number;
    if (!store_cursor_read(destination->cursor, &window, &number, error))
        return false;
    *is_idle = !window;
    if (!window)
        return true;
    if (number != destination->number)
        attempt_clear(&destination->attempt);
    destination->number = number;
    if (!deliver(destination, window, error))
        return false;
    /* The cursor moves even if the disk is full, which the agent reports by itself. */
    store_cursor_advance(destination->cursor, number, NULL);
    return true;
}

static void back_off(struct destination *destination, const GError *cause)
{
    destination->figures[FIGURE_FAILURES]++;
    if (is_time_to_tell(&destination->failure_told_ns))
        notice("cannot deliver to %s, so its windows wait in the store: %s", destination->sink->kind,
               cause->message);
    wait_for(destination->delivery, -1, attempt_pause_ns(&destination->attempt, ++destination->failures));
}

static void *run_destination(void *data)
{
    struct destination *destination = data;
    struct delivery *delivery = destination->delivery;
    while (!delivery->cancel) {
        /* Read first: a window that was appended before the stop must still be found. */
        bool was_stopping = delivery->stopping, is_idle = false;
        g_autoptr(GError) error = NULL;
        if (!deliver_next(destination, &is_idle, &error)) {
            if (!delivery->cancel)
                back_off(destination, error);
            if (delivery->stopping)
                break;
            continue;
        }
        destination->failures = 0;
        if (is_idle && was_stopping)
            break;
        if (is_idle)
            wait_for(delivery, store_cursor_fd(destination->cursor), -1);
    }
    g_async_queue_push(delivery->ended, destination);
    return NULL;
}

static void destination_free(void *data)
{
    struct destination *destination = data;
    if (destination->thread) {
        g_thread_join(destination->thread);
        int64_t unsent = store_cursor_backlog(destination->cursor).unsent_windows;
        if (unsent)
            notice("%" PRId64 " %s in the store for %s until the next start", unsent,
                   unsent == 1 ? "window waits" : "windows wait", destination->name);
    }
    store_cursor_close(destination->cursor);
    sink_destroy(destination->sink);
    attempt_clear(&destination->attempt);
    g_free(destination->name);
    g_free(destination);
}

/* Takes the sink, which is NULL when making it has set the error. */
static bool add_destination(struct delivery *delivery, struct store *store, struct sink *sink, GError **error)
{
    if (!sink)
        return false;
    struct destination *destination = g_new0(struct destination, 1);
    destination->delivery = delivery;
    destination->sink = sink;
    destination->name = g_strconcat(sink->kind, "=", sink->address, NULL);
    g_ptr_array_add(delivery->destinations, destination);
    for (guint i = 0; i + 1 < delivery->destinations->len; i++) {
        const struct destination *other = delivery->destinations->pdata[i];
        if (g_str_equal(other->name, destination->name))
            return fail_usage(error, "--push %s is given twice", destination->name);
    }
    destination->cursor = store_cursor_open(store, destination->name, error);
    return destination->cursor != NULL;
}

static bool start_threads(struct delivery *delivery, GError **error)
{
    for (guint i = 0; i < delivery->destinations->len; i++) {
        struct destination *destination = delivery->destinations->pdata[i];
        destination->thread = thread_try_without_signals("hearth-push", run_destination, destination, error);
        if (!destination->thread)
            return false;
    }
    return true;
}

struct delivery *delivery_start(const struct delivery_settings *settings, GError **error)
{
    AUTO(delivery) delivery = g_new0(struct delivery, 1);
    delivery->destinations = g_ptr_array_new_with_free_func(destination_free);
    delivery->ended = g_async_queue_new();
    delivery->stop_fd = eventfd(0, EFD_CLOEXEC);
    bool ready = delivery->stop_fd >= 0 || fail_errno(error, "cannot start delivery");
    for (char *const *push = settings->pushes; ready && push && *push; push++)
        ready =
            add_destination(delivery, settings->store, sink_create(*push, &delivery->cancel, error), error);
    if (ready && settings->export_directory)
        ready =
            add_destination(delivery, settings->store,
                            directory_sink_create(settings->export_directory, settings->export_retention_ns,
                                                  settings->export_max_bytes, error),
                            error);
    return ready && start_threads(delivery, error) ? g_steal_pointer(&delivery) : NULL;
}

void delivery_stop(struct delivery *delivery)
{
    if (!delivery)
        return;
    delivery->stopping = true;
    eventfd_write(delivery->stop_fd, 1);
    int64_t deadline_ns = clock_monotonic_ns() + DRAIN_NS;
    for (guint i = 0; i < delivery->destinations->len; i++) {
        const struct destination *destination = delivery->destinations->pdata[i];
        int64_t left_ns = deadline_ns - clock_monotonic_ns();
        if (destination->thread && left_ns > 0)
            g_async_queue_timeout_pop(delivery->ended, (guint64)(left_ns / NS_PER_US));
    }
    delivery->cancel = true;
    g_ptr_array_unref(delivery->destinations);
    g_async_queue_unref(delivery->ended);
    fd_close(&delivery->stop_fd);
    g_free(delivery);
}

static int64_t read_figure(struct destination *destination, enum figure figure)
{
    if (figure != FIGURE_EVICTED && figure != FIGURE_UNSENT)
        return destination->figures[figure];
    struct store_backlog backlog = store_cursor_backlog(destination->cursor);
    return figure == FIGURE_EVICTED ? backlog.evicted_windows : backlog.unsent_windows;
}

void delivery_append_metrics(struct delivery *delivery, GString *out)
{
    for (enum figure figure = 0; delivery->destinations->len && figure < FIGURES; figure++) {
        const char *name = families[figure].name;
        g_string_append_printf(out, "# HELP hearth_push_%s %s\n# TYPE hearth_push_%s %s\n", name,
                               families[figure].help, name, families[figure].type);
        for (guint i = 0; i < delivery->destinations->len; i++) {
            struct destination *destination = delivery->destinations->pdata[i];
            g_autofree char *valid = g_utf8_make_valid(destination->sink->address, -1);
            g_autoptr(GString) address = g_string_new(valid);
            g_string_replace(address, "\\", "\\\\", 0);
            g_string_replace(address, "\"", "\\\"", 0);
            g_string_replace(address, "\n", "\\n", 0);
            g_string_append_printf(out, "hearth_push_%s{kind=\"%s\",destination=\"%s\"} %" PRId64 "\n", name,
                                   destination->sink->kind, address->str, read_figure(destination, figure));
        }
    }
}
