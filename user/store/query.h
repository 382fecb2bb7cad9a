/* Reads a store, while an agent writes it or afterwards. Each call opens the store for itself and sees one
 * state of it, so any thread may make one. */
#pragma once

#include "profile/analysis/costs.h"

/* Stands for a label's value, or a stack, that the store had no room to keep apart. */
#define STORE_OTHER "[other]"
/* A fact of a query's result: a key of `where` that is STORE_OTHER in samples that may therefore be wrongly
 * left out, or let in by a negation. */
#define STORE_FACT_MERGED_LABEL "merged_label"

struct store_query {
    /* A window counts when its middle lies in [from, to), so ranges that meet share out the samples exactly.
     * A range inside a single window gives that window. INT64_MIN and INT64_MAX leave an end open. */
    int64_t from_unix_ns;
    int64_t to_unix_ns;
    char *const *events;    /* NULL-terminated, or NULL for all; wall, tcp and cpi bring their parts */
    const GPtrArray *where; /* as in struct filter; may be NULL */
    /* For the result and the blocks that it is added up from. Needing more is a usage error; 0 for no limit.
     */
    size_t max_memory_bytes;
    /* If the range has samples of cpu, the other events are only described, and have no samples. */
    bool default_event_only;
};

/* The sum, as one window from the first start to the last end; with no windows in range, a profile without
 * any. If the range has none of the events asked for, it has all the others, without samples. A level is the
 * mean over the time in which it was recorded. That time is stated as in profile/model/length.h. */
struct profile *store_query(const char *directory, const struct store_query *query, GError **error);

/* The totals over time: a sample with no stack for each event and each of at least `resolution` windows, or
 * as many as the store has in the range. Its only label is RECORDED_SECONDS, if the window is longer than
 * that. An event is weighted if it is in any of them. */
struct profile *store_query_timeline(const char *directory, const struct store_query *query, int resolution,
                                     GError **error);

/* Likewise, but a sample has the host's label and that of `key`, which may be NULL; and there is none where
 * nothing matched. Only the time counts in which `event`, one of the query's, was recorded. As in
 * store_query, the first window spans the whole, and the lengths are stated. */
struct host_totals *store_query_by_host(const char *directory, const struct store_query *query,
                                        int resolution, const char *event, const char *key, GError **error);

/* A profile that holds nothing but the label sets of the samples in range, as many as the memory allows. */
struct profile *store_query_labels(const char *directory, const struct store_query *query, GError **error);

/* As where_explain_miss, over all events in the range. NULL also if the store cannot be read. */
char *store_explain_miss(const char *directory, const struct store_query *query);

/* From the earliest start to the latest end of all that is stored; zero when nothing is. */
bool store_query_extent(const char *directory, struct window *extent, GError **error);
