/* The conditions of profile/views/where.h, in SQL over the table of windows. */
#pragma once

#include "push/clickhouse/clickhouse.h"

/* The label's value, or '' where it is absent. */
void sql_append_label(GString *sql, const char *key);

/* Appends " AND ..." for each key. */
void sql_append_where(GString *sql, const GPtrArray *where);

/* As where_explain_miss, over the windows that meet `scope`, which is SQL. NULL also if the server fails. */
char *clickhouse_explain_miss(struct clickhouse *server, const char *scope, const GPtrArray *where);
