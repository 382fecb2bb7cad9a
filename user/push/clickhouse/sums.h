/* Has ClickHouse add up the samples of events, and gives the sums their stacks and labels in a profile. */
#pragma once

#include "profile/model/profile.h"
#include "push/clickhouse/clickhouse.h"

/* The labels that keep sums apart, as SQL: the expressions that tell them apart, with commas between; and two
 * arrays of the same length, made of those. */
struct grouping {
    const char *columns;
    const char *keys;
    const char *values;
};

struct sums;

/* The server and the profile must outlive it. The limit counts the profile too, and is 0 for none. */
struct sums *sums_create(struct clickhouse *server, struct profile *profile, size_t max_memory_bytes);
void sums_destroy(struct sums *sums);
DEFINE_AUTO(sums, sums_destroy)

/* `condition` picks the event's rows. `rescale` if some have fewer decimals than the profile's event. */
bool sums_read(struct sums *sums, event_id event, const char *condition, struct grouping grouping,
               bool rescale, GError **error);

/* Fetches the stacks and adds the samples. A stack that the server lacks is [lost], with a notice. */
bool sums_finish(struct sums *sums, GError **error);
