/* Moves the store's windows to their destinations. The store is the only queue: a thread holds one window
 * while it sends, and none while it waits.
 *
 * A 429 or a 500 may mean an outage, or a window that this receiver will never take. Only other windows can
 * tell, so one that keeps failing is overtaken by the newest, and given up once several have been accepted
 * between its tries. */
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
#define FAILURES_BEFORE_OVERTAKING 2
#define OVERTAKES_BEFORE_GIVING_UP 12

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

/* A window that the cursor has not passed, and that the receiver has answered wholly or in part. */
struct progress {
    int64_t number;
    struct attempt attempt;
    bool is_done;
};

struct destination {
    struct delivery *delivery;
    struct sink *sink;
    char *name;
    struct store_cursor *cursor;
    GThread *thread;
    _Atomic int64_t figures[FIGURES];

    /* The rest is the thread's own. */
    GHashTable *progress; /* by the window's number */
    int64_t oldest;       /* the number of the window at the cursor */
    unsigned failures;    /* of that window since it last got further */
    unsigned overtakes;   /* likewise: later windows that were accepted */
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

static void progress_free(void *data)
{
    struct progress *progress = data;
    attempt_clear(&progress->attempt);
    g_free(progress);
}

static struct progress *progress_of(struct destination *destination, int64_t number)
{
    struct progress *progress = g_hash_table_lookup(destination->progress, &number);
    if (!progress) {
        progress = g_new0(struct progress, 1);
        progress->number = number;
        g_hash_table_insert(destination->progress, &progress->number, progress);
    }
    return progress;
}

static gboolean is_passed(void *number, G_GNUC_UNUSED void *progress, void *oldest)
{
    return *(const int64_t *)number < *(const int64_t *)oldest;
}

static void move_to(struct destination *destination, int64_t oldest)
{
    if (oldest == destination->oldest)
        return;
    destination->oldest = oldest;
    destination->failures = destination->overtakes = 0;
    g_hash_table_foreach_remove(destination->progress, is_passed, &oldest);
}

enum outcome {
    OUTCOME_FAILED, /* sets the error */
    OUTCOME_EMPTY,
    OUTCOME_ACCEPTED,
    OUTCOME_REFUSED,
};

static enum outcome deliver(struct destination *destination, const struct profile *window,
                            struct progress *progress, GError **error)
{
    size_t count = 0;
    if (window)
        profile_samples(window, &count);
    if (!count)
        return OUTCOME_EMPTY;
    g_autoptr(GError) cause = NULL;
    if (destination->sink->send(destination->sink, window, progress->number, &progress->attempt, &cause)) {
        destination->figures[FIGURE_SENT]++;
        destination->figures[FIGURE_LAST_SUCCESS] = clock_unix_ns() / NS_PER_S;
        return OUTCOME_ACCEPTED;
    }
    if (progress->attempt.verdict != VERDICT_REFUSED) {
        g_propagate_error(error, g_steal_pointer(&cause));
        return OUTCOME_FAILED;
    }
    destination->figures[FIGURE_REFUSED]++;
    if (is_time_to_tell(&destination->refusal_told_ns))
        notice("%s refused a window, which is skipped (%" PRId64 " so far): %s", destination->sink->kind,
               (int64_t)destination->figures[FIGURE_REFUSED], cause->message);
    return OUTCOME_REFUSED;
}

static bool deliver_oldest(struct destination *destination, const struct profile *window, GError **error)
{
    struct progress *progress = progress_of(destination, destination->oldest);
    if (progress->is_done)
        return true;
    size_t answered_before = progress->attempt.requests_answered;
    long status_before = progress->attempt.status;
    progress->attempt.is_given_up = destination->overtakes >= OVERTAKES_BEFORE_GIVING_UP;
    enum outcome outcome = deliver(destination, window, progress, error);
    if (progress->attempt.requests_answered > answered_before)
        destination->failures = destination->overtakes = 0;
    /* Another fault, which has yet to prove lasting. */
    if (progress->attempt.status != status_before)
        destination->overtakes = 0;
    if (outcome == OUTCOME_ACCEPTED && destination->failure_told_ns) {
        notice("delivery to %s has resumed", destination->name);
        destination->failure_told_ns = 0;
    }
    return outcome != OUTCOME_FAILED;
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
    move_to(destination, number);
    if (!deliver_oldest(destination, window, error))
        return false;
    move_to(destination, number + 1);
    /* The cursor moves even if the disk is full, which the agent reports by itself. */
    store_cursor_advance(destination->cursor, number, NULL);
    return true;
}

/* Tries the newest window that has samples and is not done with. */
static void overtake(struct destination *destination)
{
    enum outcome outcome = OUTCOME_EMPTY;
    for (int64_t number = store_cursor_newest(destination->cursor);
         number > destination->oldest && outcome == OUTCOME_EMPTY && !destination->delivery->stopping;
         number--) {
        struct progress *progress = progress_of(destination, number);
        if (progress->is_done)
            continue;
        AUTO(profile) window = store_cursor_read_ahead(destination->cursor, number);
        outcome = deliver(destination, window, progress, NULL);
        /* One that cannot be read now is left for the cursor, which says why. */
        progress->is_done = window && outcome != OUTCOME_FAILED;
        if (!progress->is_done && !progress->attempt.requests_answered)
            g_hash_table_remove(destination->progress, &number);
    }
    if (outcome == OUTCOME_ACCEPTED) {
        destination->overtakes++;
        destination->failures = 0;
    }
}

static void back_off(struct destination *destination, const GError *cause)
{
    destination->figures[FIGURE_FAILURES]++;
    if (is_time_to_tell(&destination->failure_told_ns))
        notice("cannot deliver to %s, so its windows wait in the store: %s", destination->sink->kind,
               cause->message);
    const struct attempt *attempt = &progress_of(destination, destination->oldest)->attempt;
    bool is_suspect = ++destination->failures >= FAILURES_BEFORE_OVERTAKING && attempt->status;
    /* What a rate limit lets through after a pause is for the oldest window. If the newest took it each time,
     * the oldest would seem to be at fault. Where the server has asked for the pause, they take turns. */
    if (is_suspect && !attempt->retry_after_ns)
        overtake(destination);
    wait_for(destination->delivery, -1, attempt_pause_ns(attempt, destination->failures));
    if (is_suspect && attempt->retry_after_ns)
        overtake(destination);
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
    g_hash_table_unref(destination->progress);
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
    destination->progress = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, progress_free);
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
        ready = add_destination(delivery, settings->store, directory_sink_create(settings, error), error);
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
