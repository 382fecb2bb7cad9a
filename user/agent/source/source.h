/* Where past profiles are read from: a store, or the ClickHouse that a fleet pushes to. The commands and the
 * routes ask both in the same way. Each call connects for itself, so any thread may make one. */
#pragma once

#include <stdatomic.h>

#include "profile/analysis/costs.h"
#include "profile/analysis/history.h"
#include "symbolize/symbol_files.h"

struct source {
    const struct source_kind *kind;
    const char *location;         /* a directory or a URL, which never holds a credential */
    const atomic_bool *cancel;    /* ends the wait for a server; may be NULL */
    struct symbol_files *symbols; /* to name frames with; may be NULL */
    char *const *text_folders;    /* those of --source, for pages; may be NULL */
};

struct source_query {
    int64_t from_unix_ns; /* windows whose middle is in [from, to); INT64_MIN and INT64_MAX are open */
    int64_t to_unix_ns;
    char *const *events;     /* NULL-terminated, or NULL for all; wall, tcp and cpi bring their parts */
    const GPtrArray *where;  /* as in struct filter; may be NULL */
    size_t max_memory_bytes; /* needing more is a usage error; 0 for no limit */
    bool default_event_only; /* the other events may be only described, and have no samples */
    /* The labels that must be kept besides the process. A fleet's server adds up over all others. */
    bool keeps_pids, keeps_threads, keeps_where_keys, keeps_for_findings;
};

struct source_kind {
    const char *option; /* as the commands spell it */
    bool is_fleet;
    /* For source_profile. */
    struct profile *(*profile)(const struct source *, const struct source_query *, GError **);
    /* Gives a notice wherever that profile is not quite what was asked for. */
    void (*tell_of_differences)(const struct source *, const struct source_query *, const struct profile *);
    /* A sample with no stack for each event and each of at least `resolution` windows, or as many as the
     * range has. It may have the label RECORDED_SECONDS. */
    struct profile *(*timeline)(const struct source *, const struct source_query *, int resolution,
                                GError **);
    /* Nothing but label sets, which between them hold the values of each key that the query's samples have;
     * of a key with more than `most_values`, at least as many. */
    struct profile *(*labels)(const struct source *, const struct source_query *, unsigned most_values,
                              GError **);
    /* By host and by `key`. If that is NULL, only each host's presence is wanted, and not its sums. Time in
     * which `event` is known not to have been recorded does not count. */
    struct host_totals *(*totals)(const struct source *, const struct source_query *, const char *event,
                                  const char *key, GError **);
    /* When the newest window ended; 0 if there is none. Of the query, only its limit counts. */
    bool (*latest)(const struct source *, const struct source_query *, int64_t *unix_ns, GError **);
};

extern const struct source_kind store_source, fleet_source;

/* From the options --store and --clickhouse, at most one of which may be given. With neither it is the
 * agent's usual store. The strings must outlive the source. */
bool source_choose(const char *store, const char *clickhouse, struct source *source, GError **error);

/* The sum of the range as one window, or with none if nothing was recorded then. A level is its mean. */
struct profile *source_profile(const struct source *source, const struct source_query *query, GError **error);

/* For history_load. The source and the query must outlive it. */
struct source_history {
    struct history history;
    const struct source *source;
    const struct source_query *query;
};
struct source_history source_history(const struct source *source, const struct source_query *query);
