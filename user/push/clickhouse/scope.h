/* The rows of `windows` that a query is about, as SQL conditions, and the connection that it is asked on. */
#pragma once

#include "push/clickhouse/clickhouse.h"
#include "push/push.h"

/* Checks that the tables are there and can be read whole. */
struct clickhouse *scope_connect(const char *url, const struct fleet_query *query, GError **error);

/* Each appends " AND ...", or nothing. `events` may be NULL, for all. */
void scope_append_range(GString *sql, const struct fleet_query *query);
void scope_append_events(GString *sql, char *const *events);

/* A SELECT with a GROUP BY over `windows`, of which one copy of each row counts. It may be run for each of
 * a few ranges of services, so a group may come back several times. `join` may be empty. For g_free. */
char *scope_sum_sql(struct clickhouse *server, const char *columns, const char *join, const char *condition,
                    const char *groups, GError **error);

/* Fails, as a usage error, if that is more than a limit which is not 0. */
bool scope_check_memory(size_t used_bytes, size_t limit_bytes, GError **error);
