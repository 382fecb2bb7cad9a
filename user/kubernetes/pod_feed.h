/* Reads the API server's answer to a list or a watch of pods into a table, as it arrives. */
#pragma once

#include "kubernetes/pod_table.h"

enum feed_kind {
    FEED_LIST,
    FEED_WATCH,
};

struct pod_feed;

struct pod_feed *pod_feed_create(struct pod_table *table, enum feed_kind kind);
void pod_feed_destroy(struct pod_feed *feed);
DEFINE_AUTO(pod_feed, pod_feed_destroy)

/* An error may quote the server. After one, only the last two functions may be called. */
bool pod_feed_read(struct pod_feed *feed, const char *bytes, size_t size, GError **error);
bool pod_feed_finish(struct pod_feed *feed, GError **error);

/* The resourceVersion from which a watch would go on; NULL if the answer has given none. */
const char *pod_feed_version(const struct pod_feed *feed);
/* Whether the error was that the server no longer has the changes since the version that was asked for. */
bool pod_feed_has_expired(const struct pod_feed *feed);
