#include "agent/http/deadlines.h"

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

#include "base/lock.h"

struct deadline {
    int socket_fd; /* first, so that it is its own key */
    int64_t monotonic_us;
};

struct deadlines {
    GMutex lock;
    GCond changed;
    GHashTable *set;
    GThread *thread;
    bool stopping;
};

/* Returns the earliest deadline that is left. */
static int64_t shut_overdue(struct deadlines *deadlines)
{
    int64_t now_us = g_get_monotonic_time(), next_us = now_us + G_TIME_SPAN_HOUR;
    GHashTableIter each;
    g_hash_table_iter_init(&each, deadlines->set);
    for (void *key; g_hash_table_iter_next(&each, &key, NULL);) {
        const struct deadline *deadline = key;
        if (deadline->monotonic_us > now_us) {
            next_us = MIN(next_us, deadline->monotonic_us);
            continue;
        }
        shutdown(deadline->socket_fd, SHUT_RDWR);
        g_hash_table_iter_remove(&each);
    }
    return next_us;
}

static void *watch(void *data)
{
    struct deadlines *deadlines = data;
    LOCK_FOR_SCOPE(&deadlines->lock);
    while (!deadlines->stopping)
        g_cond_wait_until(&deadlines->changed, &deadlines->lock, shut_overdue(deadlines));
    return NULL;
}

struct deadlines *deadlines_create(void)
{
    struct deadlines *deadlines = g_new0(struct deadlines, 1);
    g_mutex_init(&deadlines->lock);
    g_cond_init(&deadlines->changed);
    deadlines->set = g_hash_table_new_full(g_int_hash, g_int_equal, g_free, NULL);
    deadlines->thread = g_thread_new("hearth-timeouts", watch, deadlines);
    return deadlines;
}

void deadlines_destroy(struct deadlines *deadlines)
{
    if (!deadlines)
        return;
    g_mutex_lock(&deadlines->lock);
    deadlines->stopping = true;
    g_cond_signal(&deadlines->changed);
    g_mutex_unlock(&deadlines->lock);
    g_thread_join(deadlines->thread);
    g_hash_table_unref(deadlines->set);
    g_mutex_clear(&deadlines->lock);
    g_cond_clear(&deadlines->changed);
    g_free(deadlines);
}

void deadlines_set(struct deadlines *deadlines, int socket_fd, int seconds)
{
    struct deadline deadline = {socket_fd, g_get_monotonic_time() + seconds * G_TIME_SPAN_SECOND};
    LOCK_FOR_SCOPE(&deadlines->lock);
    g_hash_table_add(deadlines->set, g_memdup2(&deadline, sizeof(deadline)));
    g_cond_signal(&deadlines->changed);
}

void deadlines_clear(struct deadlines *deadlines, int socket_fd)
{
    LOCK_FOR_SCOPE(&deadlines->lock);
    g_hash_table_remove(deadlines->set, &socket_fd);
}
