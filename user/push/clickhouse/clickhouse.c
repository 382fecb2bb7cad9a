#include "push/clickhouse/clickhouse.h"

#include <string.h>

#include "base/notice.h"
#include "base/varint.h"

/* An error after the first rows would otherwise come under the status 200. */
#define SELECT_PATH "/?wait_end_of_query=1"
#define INSERT_PATH "/?insert_distributed_sync=1"
#define WAIT_FOR_ROWS "wait_for_async_insert=1"
#define BOUNDARY "hearth-ids"
#define ERROR_MAX_BYTES 4096

/* A user's profile may say otherwise, and a part would then pass for the whole. */
#define EVERY_ROW                                                                                            \
    "&read_overflow_mode=throw&timeout_overflow_mode=throw&result_overflow_mode=throw"                       \
    "&group_by_overflow_mode=throw&sort_overflow_mode=throw&distinct_overflow_mode=throw"                    \
    "&set_overflow_mode=throw"
#define EVERY_SHARD "&skip_unavailable_shards=0"
/* In order, so that the requests of one query read the same replicas. */
#define MAX_DELAY_S "5"
#define REPLICAS                                                                                             \
    EVERY_SHARD "&load_balancing=in_order&max_replica_delay_for_distributed_queries=" MAX_DELAY_S            \
                "&fallback_to_stale_replicas_for_distributed_queries="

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

enum clickhouse_code clickhouse_error_code(const struct clickhouse *server)
{
    const struct response *response = &server->response;
    if (response->status < 400 || !g_str_has_prefix(response->body->str, "Code: "))
        return 0;
    return MIN(g_ascii_strtoull(response->body->str + strlen("Code: "), NULL, 10), INT_MAX);
}

/* The grant that a denial asks for, or NULL. Its list of columns is left out, as it can fill a message. */
static char *find_missing_grant(const struct clickhouse *server)
{
    g_autofree char *said = g_strndup(server->response.body->str, ERROR_MAX_BYTES);
    g_autoptr(GRegex) pattern = g_regex_new(
        "necessary to have (?:the )?grant ([A-Z][A-Z ]*?)(?:\\([^)]*\\))?(?: for at least one column)? "
        "(?i:ON) ([\\w*]+(?:\\.[\\w*]+)?)",
        G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    if (!g_regex_match(pattern, said, 0, &match))
        return NULL;
    g_autofree char *grant = g_match_info_expand_references(match, "\\1 ON \\2", NULL);
    return endpoint_quote(server->endpoint, grant, strlen(grant));
}

static bool explain_failure(const struct clickhouse *server, GError *cause, GError **error)
{
    enum clickhouse_code code = clickhouse_error_code(server);
    g_autofree char *grant = code == CODE_ACCESS_DENIED ? find_missing_grant(server) : NULL;
    if (grant)
        return fail(error, "the user at %s lacks a grant; give it with GRANT %s TO the user",
                    endpoint_url(server->endpoint), grant);
    if (code == CODE_READONLY)
        return fail(error, "the user's setting readonly must be 0, or 2 for queries alone: %s",
                    cause->message);
    if (server->response.status == 413)
        return fail(error, "a proxy's limit on the size of a request must be raised: %s", cause->message);
    g_propagate_error(error, g_error_copy(cause));
    return false;
}

static bool post_once(struct clickhouse *server, struct request request, GError **error)
{
    static const char *const settings[] = {
        [REACH_ONE_SERVER] = "",
        [REACH_EVERY_SHARD] = EVERY_SHARD,
        [REACH_FRESH_REPLICAS] = REPLICAS "0",
        [REACH_ANY_REPLICAS] = REPLICAS "1",
    };
    g_autofree char *path =
        g_strconcat(request.path, server->is_query ? EVERY_ROW : "", settings[server->reach], NULL);
    g_autoptr(GError) cause = NULL;
    request.path = path;
    request.is_query = server->is_query;
    request.answer_max_bytes = server->answer_max_bytes;
    response_clear(&server->response);
    return endpoint_post(server->endpoint, &request, &server->response, &cause) ||
           explain_failure(server, cause, error);
}

static bool post(struct clickhouse *server, struct request request, struct reader *rows, GError **error)
{
    g_autoptr(GError) cause = NULL;
    if (!post_once(server, request, &cause)) {
        if (server->reach != REACH_FRESH_REPLICAS ||
            clickhouse_error_code(server) != CODE_ALL_REPLICAS_ARE_STALE) {
            g_propagate_error(error, g_steal_pointer(&cause));
            return false;
        }
        server->reach = REACH_ANY_REPLICAS;
        if (!post_once(server, request, error))
            return false;
        notice("windows may be missing: every replica that answers for one shard is over " MAX_DELAY_S
               " s behind, or has lost its Keeper; see system.replicas");
    }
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

bool clickhouse_select_number(struct clickhouse *server, uint64_t *number, GError **error, const char *format,
                              ...)
{
    struct reader rows;
    va_list arguments;
    va_start(arguments, format);
    bool done = post_sql(server, &rows, error, format, arguments);
    va_end(arguments);
    if (!done)
        return false;
    *number = reader_le(&rows, sizeof(*number));
    rows.failed |= reader_left(&rows) > 0;
    return clickhouse_check_rows(server, &rows, error);
}

bool clickhouse_drop(struct clickhouse *server, const char *statement, bool *is_too_large, GError **error)
{
    g_autoptr(GString) sql = g_string_new(statement);
    struct request request = {.path = SELECT_PATH, .content_type = "text/plain", .body = sql};
    g_autoptr(GError) cause = NULL;
    *is_too_large = false;
    if (post(server, request, NULL, &cause))
        return true;
    if (clickhouse_error_code(server) == CODE_TOO_LARGE_TO_DROP) {
        g_clear_error(&cause);
        request.path = SELECT_PATH "&max_partition_size_to_drop=0&max_table_size_to_drop=0";
        if (post(server, request, NULL, &cause))
            return true;
        enum clickhouse_code code = clickhouse_error_code(server);
        *is_too_large = code == CODE_UNKNOWN_SETTING || code == CODE_SETTING_IS_CONSTRAINED ||
                        code == CODE_TOO_LARGE_TO_DROP;
    }
    if (!*is_too_large)
        g_propagate_error(error, g_steal_pointer(&cause));
    return *is_too_large;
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

/* A setting in the URL does not reach the other shards if this server has that value already. One in the SQL
 * does, but stands before FORMAT only in the versions that have the second of these. */
bool clickhouse_prepare_inserts(struct clickhouse *server, GError **error)
{
    uint64_t known;
    if (!clickhouse_select_number(server, &known, error,
                                  "SELECT count() FROM system.settings WHERE name IN "
                                  "('wait_for_async_insert', 'allow_settings_after_format_in_insert')"))
        return false;
    server->wait = known > 1 ? WAIT_IN_SQL : known ? WAIT_IN_URL : WAIT_UNTOLD;
    return true;
}

bool clickhouse_insert(struct clickhouse *server, const char *table, const char *columns, const GString *rows,
                       GError **error)
{
    if (!rows->len)
        return true;
    g_autofree char *sql =
        g_strdup_printf("INSERT INTO %s.%s (%s)%s FORMAT RowBinary", server->database, table, columns,
                        server->wait == WAIT_IN_SQL ? " SETTINGS " WAIT_FOR_ROWS : "");
    g_autofree char *path =
        path_with_sql(server->wait == WAIT_IN_URL ? INSERT_PATH "&" WAIT_FOR_ROWS : INSERT_PATH, sql);
    struct request request = {
        .path = path, .content_type = "application/octet-stream", .body = rows, .gzip = true};
    struct reader answer;
    if (!post(server, request, &answer, error))
        return false;
    if (!reader_left(&answer))
        return true;
    /* A sign-in page, or an error that came after the status had left. */
    g_autofree char *said =
        endpoint_quote(server->endpoint, server->response.body->str, server->response.body->len);
    return fail(error, "%s answered an INSERT with text, so it may not have taken the rows: %s",
                endpoint_url(server->endpoint), said);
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

char *sql_quote(const char *text)
{
    GString *sql = g_string_new(NULL);
    sql_append_string(sql, text);
    return g_string_free(sql, FALSE);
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
