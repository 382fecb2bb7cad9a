/* Profiles to and from the systems that a fleet runs: ClickHouse, Pyroscope, OTLP receivers and a directory
 * of folded files. Credentials come from the environment or from files that it names (docs/fleet.md), so a
 * URL never holds one and may be shown anywhere. */
#pragma once

#include <stdatomic.h>

#include "profile/analysis/costs.h"
#include "push/file_layout.h"
#include "store/store.h"

#define PUSH_HELP "Send the profile to a server; KIND is clickhouse, pyroscope or otlp"

/* Whether each "KIND=URL" in the list, which may be NULL, is well formed and its credentials can be read.
 * Sends nothing. */
bool push_check(char *const *pushes, GError **error);

/* Sends every event of the profile to "KIND=URL", and tries again a few times if that may help. */
bool push_profile(const char *push, const struct profile *profile, GError **error);

/* A profile of one window, with the labels and the depth that a push to Pyroscope would give it, and room for
 * the labels that its scraper adds. */
struct profile *pyroscope_fit_scraped(const struct profile *profile, size_t later_labels);

struct delivery_settings {
    struct store *store;              /* must outlive the delivery */
    char *const *pushes;              /* "KIND=URL", NULL-terminated; may be NULL */
    const char *export_directory;     /* may be NULL */
    int64_t export_retention_ns;      /* --export-retention; 0 for no limit */
    int64_t export_max_bytes;         /* --export-max-size; 0 for no limit */
    struct file_layout export_layout; /* its keys must outlive the delivery */
};

/* A thread for each destination, which sends the store's windows in order and moves its cursor. */
struct delivery;

/* Call it before the first store_trim, with or without destinations: it opens their cursors. */
struct delivery *delivery_start(const struct delivery_settings *settings, GError **error);

/* Appends the hearth_push_* families in Prometheus's text format. Safe from any thread. */
void delivery_append_metrics(struct delivery *delivery, GString *out);

/* Gives destinations that are keeping up a few seconds to send what is left, then ends the threads. */
void delivery_stop(struct delivery *delivery);
DEFINE_AUTO(delivery, delivery_stop)

struct fleet_query {
    int64_t from_unix_ns; /* windows whose middle is in [from, to); INT64_MIN and INT64_MAX are open */
    int64_t to_unix_ns;
    const GPtrArray *where; /* as in struct filter; may be NULL */
    char *const *events;    /* NULL-terminated, or NULL for all; wall, tcp and cpi bring their parts */
    /* Only the event that is shown by default is added up. The others are described, and have no samples. */
    bool default_event_only;
    /* The label keys that keep samples apart, besides LABEL_PROCESS. The server adds up over all others.
     * NULL-terminated; may be NULL. */
    char *const *keep_labels;
    bool keeps_where_keys;     /* also those whose values `where` spells out */
    bool counts_hosts;         /* for FACT_HOSTS */
    size_t max_memory_bytes;   /* for the result, and again for one answer of the server; 0 for no limit */
    const atomic_bool *cancel; /* may be NULL */
};

/* One window that spans what matched. A query that matches nothing gives a profile with no samples, and a
 * notice. */
struct profile *clickhouse_query(const char *url, const struct fleet_query *query, GError **error);

/* These read no stacks. Each gives what its namesake in agent/source/source.h describes. */
struct profile *clickhouse_query_timeline(const char *url, const struct fleet_query *query, int resolution,
                                          GError **error);
struct profile *clickhouse_query_labels(const char *url, const struct fleet_query *query,
                                        unsigned most_values, GError **error);
struct host_totals *clickhouse_query_totals(const char *url, const struct fleet_query *query, const char *key,
                                            GError **error);
bool clickhouse_query_latest(const char *url, const struct fleet_query *query, int64_t *unix_ns,
                             GError **error);
