#include "push/clickhouse/clickhouse.h"

#include <string.h>

#include "base/varint.h"

/* An error after the first rows would otherwise come under the status 200. */
#define SELECT_PATH "/?wait_end_of_query=1"
#define BOUNDARY "hearth-ids"

bool clickhouse_check_name(const char *what, const char *name, GError **error)
{
    return (g_ascii_isalpha(name[0]) && !name[strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_")]) ||
           fail_usage(error, "a %s name is a letter and then letters, digits and _, unlike '%s'", what, name);
}

struct clickhouse *clickhouse_create(const char *url, bool is_query, const atomic_bool *cancel,
                                     GError **error)
{
    AUTO(clickhouse) server = g_new0(struct clickhouse, 1);
    server->is_query = is_query;
    server->endpoint = endpoint_create("clickhouse", url, "database", cancel, error);
    if (!server->endpoint)
        return NULL;
    const char *database = endpoint_query_value(server->endpoint);
    server->database = database ? database : CLICKHOUSE_DEFAULT_DATABASE;
    return clickhouse_check_name("database", server->database, error) ? g_steal_pointer(&server) : NULL;
}

void clickhouse_destroy(struct clickhouse *server)
{
    if (!server)
        return;
    response_clear(&server->response);
    endpoint_destroy(server->endpoint);
    g_free(server);
}

static bool post(struct clickhouse *server, struct request request, struct reader *rows, GError **error)
{
    request.is_query = server->is_query;
    request.answer_max_bytes = server->answer_max_bytes;
    response_clear(&server->response);
    if (!endpoint_post(server->endpoint, &request, &server->response, error))
        return false;
    if (rows)
        *rows = reader_over(server->response.body->str, server->response.body->len);
    return true;
}

G_GNUC_PRINTF(4, 0)
static bool post_sql(struct clickhouse *server, struct reader *rows, GError **error, const char *format,
                     va_list arguments)
{
    g_autoptr(GString) sql = g_string_new(NULL);
    g_string_vprintf(sql, format, arguments);
    g_string_append(sql, rows ? " FORMAT RowBinary" : "");
    return post(server, (struct request){.path = SELECT_PATH, .content_type = "text/plain", .body = sql},
                rows, error);
}

bool clickhouse_run(struct clickhouse *server, GError **error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    bool done = post_sql(server, NULL, error, format, arguments);
    va_end(arguments);
    return done;
}

bool clickhouse_select(struct clickhouse *server, struct reader *rows, GError **error, const char *format,
                       ...)
{
    va_list arguments;
    va_start(arguments, format);
    bool done = post_sql(server, rows, error, format, arguments);
    va_end(arguments);
    return done;
}

static char *path_with_sql(const char *start, const char *sql)
{
    g_autofree char *escaped = g_uri_escape_string(sql, NULL, FALSE);
    return g_strconcat(start, "&query=", escaped, NULL);
}

/* The IDs go as a temporary table: in the SQL they would pass the limit on a query's length. */
bool clickhouse_look_up(struct clickhouse *server, const char *table, const char *columns,
                        const char *condition, const GArray *ids, struct reader *rows, GError **error)
{
    *rows = (struct reader){0};
    if (!ids->len)
        return true;
    g_autofree char *sql = g_strdup_printf("SELECT %s FROM %s.%s WHERE id IN ids AND %s FORMAT RowBinary",
                                           columns, server->database, table, condition);
    g_autofree char *path = path_with_sql(SELECT_PATH "&ids_structure=id+UInt64", sql);
    g_autoptr(GString) form = g_string_new(
        "--" BOUNDARY "\r\nContent-Disposition: form-data; name=\"ids\"; filename=\"ids\"\r\n\r\n");
    for (guint i = 0; i < ids->len; i++)
        g_string_append_printf(form, "%" G_GUINT64_FORMAT "\n", g_array_index(ids, guint64, i));
    g_string_append(form, "\r\n--" BOUNDARY "--\r\n");
    struct request request = {
        .path = path, .content_type = "multipart/form-data; boundary=" BOUNDARY, .body = form};
    return post(server, request, rows, error);
}

bool clickhouse_insert(struct clickhouse *server, const char *table, const char *columns, const GString *rows,
                       GError **error)
{
    if (!rows->len)
        return true;
    g_autofree char *sql =
        g_strdup_printf("INSERT INTO %s.%s (%s) FORMAT RowBinary", server->database, table, columns);
    g_autofree char *path = path_with_sql("/?insert_distributed_sync=1", sql);
    struct request request = {
        .path = path, .content_type = "application/octet-stream", .body = rows, .gzip = true};
    return post(server, request, NULL, error);
}

bool clickhouse_check_rows(const struct clickhouse *server, const struct reader *rows, GError **error)
{
    return !rows->failed || fail(error, "the answer of %s is damaged, or it is not ClickHouse's HTTP port",
                                 endpoint_url(server->endpoint));
}

void sql_append_string(GString *sql, const char *text)
{
    g_string_append_c(sql, '\'');
    for (; *text; text++) {
        if (g_ascii_isprint(*text) && *text != '\'' && *text != '\\')
            g_string_append_c(sql, *text);
        else
            g_string_append_printf(sql, "\\x%02x", (unsigned char)*text);
    }
    g_string_append_c(sql, '\'');
}

void row_put_integer(GString *row, uint64_t value, size_t width)
{
    guint64 little_endian = GUINT64_TO_LE(value);
    g_string_append_len(row, (const char *)&little_endian, (gssize)width);
}

void row_put_length(GString *row, size_t length)
{
    varint_append(row, length);
}

void row_put_string(GString *row, const char *text)
{
    row_put_length(row, strlen(text));
    g_string_append(row, text);
}

char *row_read_string(struct reader *row)
{
    uint64_t length = reader_varint(row);
    const uint8_t *bytes = reader_bytes(row, length);
    return bytes ? g_strndup((const char *)bytes, length) : g_strdup("");
}
