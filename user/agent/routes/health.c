#include "agent/routes/health.h"

#include "base/clock.h"
#include "base/lock.h"
#include "base/units.h"
#include "store/errors.h"

/* Beyond two intervals. */
#define PATIENCE_NS (60 * NS_PER_S)
#define LONGEST_LOADING_NS (600 * NS_PER_S)
#define NEVER INT64_MAX

struct health {
    int64_t longest_wait_ns;

    GMutex lock;
    int64_t loading_since_ns;
    int64_t last_window_ns;
    int64_t store_busy_since_ns;
    GError *write_failure;
};

struct health *health_create(int64_t interval_ns)
{
    struct health *health = g_new(struct health, 1);
    *health = (struct health){.longest_wait_ns = 2 * interval_ns + PATIENCE_NS,
                              .loading_since_ns = NEVER,
                              .last_window_ns = NEVER,
                              .store_busy_since_ns = NEVER};
    g_mutex_init(&health->lock);
    return health;
}

void health_destroy(struct health *health)
{
    if (!health)
        return;
    g_clear_error(&health->write_failure);
    g_mutex_clear(&health->lock);
    g_free(health);
}

void health_note_loading(struct health *health, int64_t now_ns)
{
    LOCK_FOR_SCOPE(&health->lock);
    health->loading_since_ns = now_ns;
}

void health_note_window(struct health *health, int64_t now_ns)
{
    LOCK_FOR_SCOPE(&health->lock);
    health->loading_since_ns = NEVER;
    health->last_window_ns = now_ns;
}

void health_note_store_busy(struct health *health, int64_t now_ns)
{
    LOCK_FOR_SCOPE(&health->lock);
    health->store_busy_since_ns = now_ns;
}

void health_note_store_idle(struct health *health)
{
    health_note_store_busy(health, NEVER);
}

void health_note_write(struct health *health, const GError *failure)
{
    LOCK_FOR_SCOPE(&health->lock);
    g_clear_error(&health->write_failure);
    health->write_failure = failure ? g_error_copy(failure) : NULL;
}

static struct health_report stalled(const char *what, int64_t duration_ns)
{
    g_autofree char *duration = format_duration(duration_ns);
    return (struct health_report){g_strdup_printf("%s for %s", what, duration), true};
}

struct health_report health_check(struct health *health, int64_t now_ns)
{
    LOCK_FOR_SCOPE(&health->lock);
    if (now_ns - health->loading_since_ns > LONGEST_LOADING_NS)
        return stalled("recording has not begun", now_ns - health->loading_since_ns);
    if (now_ns - health->last_window_ns > health->longest_wait_ns)
        return stalled("no window has been made", now_ns - health->last_window_ns);
    /* A restart neither makes room nor frees a lock, and would lose the windows that wait in memory. */
    if (health->write_failure)
        return (struct health_report){
            g_strconcat("windows are not being stored: ", health->write_failure->message, NULL),
            health->write_failure->domain != STORE_OBSTRUCTED};
    if (now_ns - health->store_busy_since_ns > health->longest_wait_ns)
        return stalled("windows are not being stored: the store has not answered",
                       now_ns - health->store_busy_since_ns);
    return (struct health_report){0};
}
