#include "kubernetes/pod_feed.h"

#include <string.h>

#include "base/clock.h"
#include "kubernetes/json_sieve.h"

enum {
    VERSION_MAX_LENGTH = 128,
    STATUS_GONE = 410,
};

struct pod_feed {
    struct pod_table *table;
    enum feed_kind kind;
    char **members;
    struct json_sieve *sieve;
    char *version;
    bool has_begun_list;
    bool has_expired;
};

static bool has_text(const json_t *object, const char *member, const char *text)
{
    return g_strcmp0(json_string_value(json_object_get(object, member)), text) == 0;
}

static bool note_version(struct pod_feed *feed, const json_t *object, GError **error)
{
    const char *version =
        json_string_value(json_object_get(json_object_get(object, "metadata"), "resourceVersion"));
    if (!version || !*version || strlen(version) > VERSION_MAX_LENGTH)
        return fail(error, "it has no resourceVersion");
    g_free(feed->version);
    feed->version = g_strdup(version);
    return true;
}

static void put(const struct pod_feed *feed, const json_t *object, bool is_deleted)
{
    pod_table_put(feed->table, pod_parse(object, pod_table_label_keys(feed->table)), is_deleted,
                  clock_monotonic_ns());
}

static bool receive_listed(void *data, const json_t *value, bool is_item, GError **error)
{
    struct pod_feed *feed = data;
    if (!is_item && !has_text(value, "kind", "PodList"))
        return fail(error, "it is not a list of pods");
    if (!feed->has_begun_list)
        pod_table_begin_list(feed->table, clock_monotonic_ns());
    feed->has_begun_list = true;
    if (is_item)
        put(feed, value, false);
    return is_item || note_version(feed, value, error);
}

static bool receive_event(void *data, const json_t *event, bool is_item, GError **error)
{
    struct pod_feed *feed = data;
    const json_t *object = json_object_get(event, "object");
    if (has_text(event, "type", "ERROR")) {
        const char *message = json_string_value(json_object_get(object, "message"));
        feed->has_expired = json_integer_value(json_object_get(object, "code")) == STATUS_GONE;
        return fail(error, "it ends with an error: %s", message ? message : "no cause is given");
    }
    if (is_item || (event && !json_is_object(object)))
        return fail(error, "it is not a watch");
    if (!has_text(event, "type", "BOOKMARK"))
        put(feed, object, has_text(event, "type", "DELETED"));
    pod_table_expire(feed->table, clock_monotonic_ns());
    return !event || note_version(feed, object, error);
}

struct pod_feed *pod_feed_create(struct pod_table *table, enum feed_kind kind)
{
    g_autoptr(GStrvBuilder) members = g_strv_builder_new();
    g_strv_builder_add_many(members, "kind", "items", "type", "object", "resourceVersion", "code", "message",
                            NULL);
    pod_add_members(members);
    g_strv_builder_addv(members, (const char **)pod_table_label_keys(table));
    struct pod_feed *feed = g_new(struct pod_feed, 1);
    *feed = (struct pod_feed){table, kind, .members = g_strv_builder_end(members)};
    feed->sieve = json_sieve_create((const char *const *)feed->members,
                                    kind == FEED_LIST ? receive_listed : receive_event, feed);
    return feed;
}

void pod_feed_destroy(struct pod_feed *feed)
{
    if (!feed)
        return;
    json_sieve_destroy(feed->sieve);
    g_strfreev(feed->members);
    g_free(feed->version);
    g_free(feed);
}

bool pod_feed_read(struct pod_feed *feed, const char *bytes, size_t size, GError **error)
{
    return json_sieve_feed(feed->sieve, bytes, size, error);
}

bool pod_feed_finish(struct pod_feed *feed, GError **error)
{
    if (!json_sieve_finish(feed->sieve, error))
        return false;
    if (feed->kind == FEED_LIST && !feed->version)
        return fail(error, "it is empty");
    pod_table_expire(feed->table, clock_monotonic_ns());
    return true;
}

const char *pod_feed_version(const struct pod_feed *feed)
{
    return feed->version;
}

bool pod_feed_has_expired(const struct pod_feed *feed)
{
    return feed->has_expired;
}
