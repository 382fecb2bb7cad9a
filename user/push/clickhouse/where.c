#include "push/clickhouse/where.h"

#include "profile/views/where.h"
#include "profile/views/where_miss.h"

/* More than a notice shows of a value. */
#define LISTED_BYTES 256

void sql_append_label(GString *sql, const char *key)
{
    static const char *const columns[] = {"service", "host", LABEL_PROCESS, NULL};
    if (g_strv_contains(columns, key)) {
        g_string_append(sql, key);
        return;
    }
    /* Element 0, for a key that is absent, is the empty string. */
    g_string_append(sql, "label_values[indexOf(label_keys, ");
    sql_append_string(sql, key);
    g_string_append(sql, ")]");
}

/* Matched in hexadecimal, as LIKE and match() read UTF-8, and a pattern may hold any bytes. */
static void append_wildcards(GString *sql, const struct condition *condition)
{
    sql_append_label(g_string_append(sql, "(notEmpty("), condition->key);
    sql_append_label(g_string_append(sql, ") AND match(hex("), condition->key);
    g_string_append(sql, "), '^");
    for (char *const *literal = condition->literals; *literal; literal++) {
        for (const char *at = *literal; *at; at++)
            g_string_append_printf(sql, "%02X", (unsigned char)*at);
        g_string_append(sql, literal[1] ? "(?:..)*" : "$'))");
    }
}

/* Whether one of the patterns with this operator, among the conditions from `start` that share a key,
 * matches. Nothing if there are none. */
static void append_patterns(GString *sql, const GPtrArray *conditions, guint start, bool is_negated)
{
    g_autoptr(GString) any = g_string_new(NULL), literals = g_string_new(NULL);
    for (guint i = start, end = where_key_end(conditions, start); i < end; i++) {
        const struct condition *condition = conditions->pdata[i];
        if (condition->is_negated != is_negated)
            continue;
        if (condition->literals[1])
            append_wildcards(g_string_append(any, any->len ? " OR " : ""), condition);
        else
            sql_append_string(g_string_append(literals, literals->len ? ", " : ""), condition->literals[0]);
    }
    if (literals->len) {
        sql_append_label(g_string_append(any, any->len ? " OR " : ""),
                         ((const struct condition *)conditions->pdata[start])->key);
        g_string_append_printf(any, " IN (%s)", literals->str);
    }
    if (any->len)
        g_string_append_printf(sql, " AND %s(%s)", is_negated ? "NOT " : "", any->str);
}

void sql_append_where(GString *sql, const GPtrArray *where)
{
    g_autoptr(GPtrArray) conditions = where_parse(where);
    for (guint i = 0; i < conditions->len; i = where_key_end(conditions, i)) {
        append_patterns(sql, conditions, i, false);
        append_patterns(sql, conditions, i, true);
    }
}

struct scoped_server {
    struct clickhouse *server;
    const char *scope;
};

static bool list_on_server(void *source, const GPtrArray *where, const char *key, GHashTable *found)
{
    const struct scoped_server *scoped = source;
    g_autoptr(GString) column = g_string_new(key ? "" : "arrayJoin(label_keys)");
    g_autoptr(GString) condition = g_string_new(scoped->scope);
    if (key)
        sql_append_label(column, key);
    sql_append_where(condition, where);
    struct reader rows;
    if (!clickhouse_select(scoped->server, &rows, NULL,
                           "SELECT DISTINCT substring(%s, 1, %d) FROM %s.windows WHERE %s LIMIT %d",
                           column->str, LISTED_BYTES, scoped->server->database, condition->str,
                           WHERE_MOST_LISTED))
        return false;
    while (reader_left(&rows))
        g_hash_table_add(found, row_read_string(&rows));
    return clickhouse_check_rows(scoped->server, &rows, NULL);
}

char *clickhouse_explain_miss(struct clickhouse *server, const char *scope, const GPtrArray *where)
{
    return where_explain_miss(where, list_on_server, &(struct scoped_server){server, scope});
}
