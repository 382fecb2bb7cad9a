/* Dropping old days, now or by a TTL. A stack must outlive every window that uses it, on any shard. */
#pragma once

#include "push/clickhouse/layout.h"

/* The oldest day (since 1970, UTC) that ended less than that long ago. */
int64_t expiry_first_day(int64_t age_s);
/* This server's own days before `first_day`: of struct partition. */
GArray *expiry_find_days(struct clickhouse *server, const struct layout *layout, int64_t first_day,
                         GError **error);
/* `*is_pending`: the server would not drop so much at once, and deletes the rows in the background. */
bool expiry_drop_day(struct clickhouse *server, const struct layout *layout, uint32_t date, bool *is_pending,
                     GError **error);

/* Deletes this server's stacks and frames last seen before `first_day`, unless a shard still has older
 * windows that may need them. The server does it in the background. */
bool expiry_drop_unused(struct clickhouse *server, const struct layout *layout, int64_t first_day,
                        GError **error);

/* How long after a day's end the server drops it by itself, in seconds, or -1 if it does not. */
int64_t expiry_ttl_age_s(const struct layout *layout);
/* Fails unless `servers` (struct clickhouse) are all that hold the tables, and each has TTLs. */
bool expiry_check_ttl(const GPtrArray *servers, GError **error);
bool expiry_set_ttl(const GPtrArray *servers, int64_t age_s, GError **error);
