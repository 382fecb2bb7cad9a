#include "agent/writer.h"

#include <malloc.h>

#include "base/clock.h"
#include "base/lock.h"
#include "base/notice.h"

enum {
    /* However large: one may be on its way to the disk when the next comes. */
    WINDOWS_ALWAYS_KEPT = 2,
    /* With long windows, a failure that has passed would else stand until the watchdog fired. */
    RETRY_AFTER_US = 10 * G_USEC_PER_SEC,
    NAMES_CHECK_US = G_USEC_PER_SEC / 4,
};

struct writer {
    struct store *store;
    struct kubernetes *kubernetes;
    struct metrics *metrics;
    struct health *health;
    GThread *thread;
    GError *append_failure, *trim_failure; /* the thread's own */

    GMutex lock;
    GCond changed;
    GQueue waiting;
    struct memory_pool *pool; /* of those that wait */
    bool has_news;
    bool stopping;
};

static struct profile *take_oldest(struct writer *writer)
{
    struct profile *window = g_queue_pop_head(&writer->waiting);
    memory_pool_give_back(writer->pool, window ? profile_memory_bytes(window) : 0);
    return window;
}

static bool append(struct writer *writer, const struct profile *window)
{
    bool was_failing = writer->append_failure != NULL;
    g_clear_error(&writer->append_failure);
    bool stored = store_append(writer->store, window, &writer->append_failure);
    if (!stored && !was_failing)
        notice("%s; recording goes on, and the latest windows wait in memory",
               writer->append_failure->message);
    if (stored && was_failing)
        notice("the store can be written again");
    health_note_write(writer->health, writer->append_failure);
    metrics_note_write(writer->metrics, stored);
    return stored;
}

/* Also after a failed append: a store that is over its limit may be what fills the disk. */
static void trim(struct writer *writer)
{
    bool was_failing = writer->trim_failure || writer->append_failure;
    g_clear_error(&writer->trim_failure);
    if (!store_trim(writer->store, &writer->trim_failure) && !was_failing)
        notice("old windows stay for now: %s", writer->trim_failure->message);
}

/* Never at the cost of the windows behind it, or of a prompt stop. */
static void wait_for_names(struct writer *writer, const struct profile *window)
{
    int64_t start_ns = clock_monotonic_ns();
    while (!writer->stopping && !memory_pool_is_crowded(writer->pool) &&
           kubernetes_expects_names(writer->kubernetes, window, clock_monotonic_ns() - start_ns))
        g_cond_wait_until(&writer->changed, &writer->lock, g_get_monotonic_time() + NAMES_CHECK_US);
}

/* Called with the lock held, which it drops while it works. */
static void write_waiting(struct writer *writer)
{
    bool stored = true;
    for (struct profile *window; stored && (window = take_oldest(writer));) {
        wait_for_names(writer, window);
        g_mutex_unlock(&writer->lock);
        window = kubernetes_name_late_containers(writer->kubernetes, window);
        health_note_store_busy(writer->health, clock_monotonic_ns());
        stored = append(writer, window);
        if (stored)
            profile_destroy(window);
        trim(writer);
        health_note_store_idle(writer->health);
        malloc_trim(0);
        g_mutex_lock(&writer->lock);
        if (!stored) {
            g_queue_push_head(&writer->waiting, window);
            memory_pool_charge(writer->pool, profile_memory_bytes(window));
        }
    }
}

static void wait_for_work(struct writer *writer)
{
    gint64 retry_us = g_get_monotonic_time() + RETRY_AFTER_US;
    while (!writer->has_news && !writer->stopping) {
        if (writer->waiting.length == 0)
            g_cond_wait(&writer->changed, &writer->lock);
        else if (!g_cond_wait_until(&writer->changed, &writer->lock, retry_us))
            return;
    }
}

static void *run(void *data)
{
    struct writer *writer = data;
    LOCK_FOR_SCOPE(&writer->lock);
    for (bool last_round = false; !last_round;) {
        wait_for_work(writer);
        writer->has_news = false;
        last_round = writer->stopping;
        write_waiting(writer);
    }
    return NULL;
}

struct writer *writer_start(struct store *store, struct kubernetes *kubernetes, struct metrics *metrics,
                            struct health *health, struct memory_pool *pool)
{
    struct writer *writer = g_new(struct writer, 1);
    *writer = (struct writer){.store = store,
                              .kubernetes = kubernetes,
                              .metrics = metrics,
                              .health = health,
                              .waiting = G_QUEUE_INIT,
                              .pool = pool};
    g_mutex_init(&writer->lock);
    g_cond_init(&writer->changed);
    writer->thread = g_thread_new("hearth-store", run, writer);
    return writer;
}

void writer_add(struct writer *writer, struct profile *window)
{
    LOCK_FOR_SCOPE(&writer->lock);
    g_queue_push_tail(&writer->waiting, window);
    memory_pool_charge(writer->pool, profile_memory_bytes(window));
    while (!memory_pool_has_room(writer->pool, 0) && writer->waiting.length > WINDOWS_ALWAYS_KEPT) {
        profile_destroy(take_oldest(writer));
        memory_pool_note_shortage(writer->pool);
        if (metrics_note_dropped_window(writer->metrics) == 1)
            notice("too many windows are waiting for the store; the oldest are dropped and counted");
    }
    writer->has_news = true;
    g_cond_signal(&writer->changed);
}

bool writer_stop(struct writer *writer, GError **error)
{
    if (!writer)
        return true;
    g_mutex_lock(&writer->lock);
    writer->stopping = true;
    g_cond_signal(&writer->changed);
    g_mutex_unlock(&writer->lock);
    g_thread_join(writer->thread);
    bool whole = writer->waiting.length == 0 || fail(error, "the last %u windows are lost: %s",
                                                     writer->waiting.length, writer->append_failure->message);
    g_queue_clear_full(&writer->waiting, (GDestroyNotify)profile_destroy);
    g_clear_error(&writer->append_failure);
    g_clear_error(&writer->trim_failure);
    g_mutex_clear(&writer->lock);
    g_cond_clear(&writer->changed);
    g_free(writer);
    return whole;
}
