/* Makes the tables on the servers of a cluster, and brings those that are there into it with their data. */
#pragma once

#include "push/clickhouse/clickhouse.h"

/* The tables are replicated if any shard has several servers; `servers` (struct clickhouse) must then be all
 * of them. After a failure, the same call goes on from where that one stopped. */
bool cluster_create(const GPtrArray *servers, const char *cluster, bool *is_replicated, GError **error);
