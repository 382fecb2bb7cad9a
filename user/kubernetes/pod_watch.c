#include "kubernetes/pod_watch.h"

#include <stdatomic.h>

#include "base/clock.h"
#include "base/notice.h"
#include "base/thread.h"
#include "kubernetes/pod_feed.h"

#define PODS_OF_NODE "/api/v1/pods?fieldSelector=spec.nodeName%%3D%s"
#define SHORTEST_PAUSE_NS (NS_PER_S / 2)
#define LONGEST_PAUSE_NS (30 * NS_PER_S)
/* A watch that has lasted this long shows that the server is well. */
#define STEADY_WATCH_NS (10 * NS_PER_S)
#define REMINDER_NS (600 * NS_PER_S)
#define RELAPSE_NOTICE_NS (60 * NS_PER_S)

enum {
    STATUS_GONE = 410,
    /* A watch is asked to last for this many of the server's timeouts, and up to twice that. */
    TIMEOUTS_PER_WATCH = 4,
};

struct pod_watch {
    struct api_server *server;
    const char *node;
    struct pod_table *table;
    GThread *thread;
    atomic_bool is_up;
    _Atomic uint64_t lists, expiries, failures;

    /* The thread's own. */
    char *version; /* NULL when a list is due */
    struct pod_feed *feed;
    int64_t pause_ns;
    int64_t failure_told_ns; /* 0 if there has been none since the server was well */
    bool owes_recovery_notice;
};

static bool read_answer(void *data, const char *bytes, size_t size, GError **error)
{
    return pod_feed_read(((struct pod_watch *)data)->feed, bytes, size, error);
}

static bool finish_answer(void *data, GError **error)
{
    return pod_feed_finish(((struct pod_watch *)data)->feed, error);
}

static void note_watching(void *data)
{
    struct pod_watch *watch = data;
    if (watch->owes_recovery_notice)
        notice("the pods of %s are being watched again", watch->node);
    watch->owes_recovery_notice = false;
    watch->is_up = true;
}

static void note_failure(struct pod_watch *watch, const GError *failure)
{
    int64_t now_ns = clock_monotonic_ns();
    if (!watch->failure_told_ns ||
        now_ns - watch->failure_told_ns >= (watch->owes_recovery_notice ? REMINDER_NS : RELAPSE_NOTICE_NS)) {
        notice("cannot watch the pods of %s: %s; recording goes on, and new pods have no names meanwhile",
               watch->node, failure->message);
        watch->failure_told_ns = now_ns;
        watch->owes_recovery_notice = true;
    }
    watch->is_up = false;
    watch->failures++;
}

/* Version 0 is served from the server's cache, where a node's pods have an index; any other may read every
 * pod of the cluster from etcd. A node can have thousands of finished pods, so the list leaves them out. The
 * watch does not, since it would then miss the only status that a short job ever has. */
static bool list_pods(struct pod_watch *watch, struct api_outcome *outcome, GError **error)
{
    g_autofree char *path = g_strdup_printf(
        PODS_OF_NODE ",status.phase!%%3DSucceeded,status.phase!%%3DFailed&resourceVersion=0", watch->node);
    struct api_request request = {path, .read = read_answer, finish_answer, watch};
    if (!api_server_get(watch->server, &request, outcome, error))
        return false;
    if (watch->lists++ == 0 && pod_table_counts(watch->table).present == 0)
        notice("no pod runs on a node called %s; is that this node's name in Kubernetes?", watch->node);
    return true;
}

static bool watch_pods(struct pod_watch *watch, struct api_outcome *outcome, GError **error)
{
    int64_t seconds = (int64_t)((double)api_server_timeout_ns(watch->server) / NS_PER_S * TIMEOUTS_PER_WATCH *
                                g_random_double_range(1, 2));
    g_autofree char *version = g_uri_escape_string(watch->version, NULL, FALSE);
    g_autofree char *path = g_strdup_printf(
        PODS_OF_NODE "&watch=true&allowWatchBookmarks=true&resourceVersion=%s&timeoutSeconds=%d", watch->node,
        version, (int)seconds);
    struct api_request request = {path, seconds * NS_PER_S, note_watching, read_answer, finish_answer, watch};
    return api_server_get(watch->server, &request, outcome, error);
}

/* Longer each time until a watch lasts, so that no answer can keep the thread busy. With jitter, since every
 * node's agent loses the server at the same moment. */
static int64_t next_pause_ns(struct pod_watch *watch)
{
    int64_t pause_ns = watch->pause_ns;
    watch->pause_ns = CLAMP(2 * pause_ns, SHORTEST_PAUSE_NS, LONGEST_PAUSE_NS);
    return (int64_t)((double)pause_ns * g_random_double_range(0.5, 1));
}

/* Makes one request, and returns how long to wait before the next. After a failure the server may have been
 * restored from a backup, and a watch from a version that it has not reached would stay silent. So it lists.
 */
static int64_t take_turn(struct pod_watch *watch)
{
    bool lists = !watch->version;
    AUTO(pod_feed) feed = watch->feed = pod_feed_create(watch->table, lists ? FEED_LIST : FEED_WATCH);
    g_autoptr(GError) failure = NULL;
    struct api_outcome outcome;
    int64_t start_ns = clock_monotonic_ns();
    bool is_whole = (lists ? list_pods : watch_pods)(watch, &outcome, &failure);
    if (!api_server_pause(watch->server, 0))
        return 0;
    int64_t steady_ns = MIN(STEADY_WATCH_NS, api_server_timeout_ns(watch->server));
    if (!lists && watch->is_up && clock_monotonic_ns() - start_ns >= steady_ns) {
        watch->pause_ns = is_whole ? 0 : SHORTEST_PAUSE_NS;
        watch->failure_told_ns = 0;
    }
    if (!is_whole || pod_feed_version(feed)) {
        g_free(watch->version);
        watch->version = is_whole ? g_strdup(pod_feed_version(feed)) : NULL;
    }
    if (!lists && (pod_feed_has_expired(feed) || outcome.status == STATUS_GONE)) {
        watch->is_up = false;
        watch->expiries++;
    } else if (!is_whole) {
        note_failure(watch, failure);
    }
    int64_t pause_ns = lists && is_whole ? 0 : next_pause_ns(watch);
    return MAX(pause_ns, outcome.retry_after_ns);
}

static void *run(void *data)
{
    struct pod_watch *watch = data;
    while (api_server_pause(watch->server, take_turn(watch))) {
    }
    return NULL;
}

struct pod_watch *pod_watch_start(struct api_server *server, const char *node, struct pod_table *table)
{
    struct pod_watch *watch = g_new(struct pod_watch, 1);
    *watch = (struct pod_watch){server, node, table, .pause_ns = SHORTEST_PAUSE_NS};
    watch->thread = thread_start_without_signals("hearth-pods", run, watch);
    return watch;
}

void pod_watch_stop(struct pod_watch *watch)
{
    if (!watch)
        return;
    api_server_cancel(watch->server);
    g_thread_join(watch->thread);
    g_free(watch->version);
    g_free(watch);
}

struct watch_counts pod_watch_counts(const struct pod_watch *watch)
{
    return (struct watch_counts){watch->is_up, watch->lists, watch->expiries, watch->failures};
}
