/* A ClickHouse server over HTTP, and its RowBinary format. All SQL suits both 18.16 and current versions. */
#pragma once

#include "base/reader.h"
#include "push/endpoint.h"

#define CLICKHOUSE_DEFAULT_DATABASE "hearth"
#define SECONDS_PER_DAY 86400

/* ClickHouse's numbers for the errors that hearth acts on. Their HTTP statuses differ between versions. */
enum clickhouse_code {
    CODE_UNKNOWN_TABLE = 60,
    CODE_UNKNOWN_DATABASE = 81,
    CODE_UNKNOWN_SETTING = 115,
    CODE_READONLY = 164,
    CODE_MEMORY_LIMIT = 241,
    CODE_TOO_LARGE_TO_DROP = 359,
    CODE_ALL_REPLICAS_ARE_STALE = 369,
    CODE_SETTING_IS_CONSTRAINED = 452,
    CODE_ACCESS_DENIED = 497,
};

/* What a SELECT may read. */
enum clickhouse_reach {
    REACH_ONE_SERVER,
    REACH_EVERY_SHARD,
    REACH_FRESH_REPLICAS, /* becomes the next, with a notice, once a shard has none */
    REACH_ANY_REPLICAS,
};

/* How an INSERT tells a server that batches them (async_insert) to answer only when the rows are stored. */
enum clickhouse_wait {
    WAIT_UNTOLD, /* it has no such setting */
    WAIT_IN_URL,
    WAIT_IN_SQL,
};

struct clickhouse {
    struct endpoint *endpoint;
    const char *database;     /* needs no quoting */
    struct response response; /* to the latest request */
    enum clickhouse_reach reach;
    enum clickhouse_wait wait;
    bool is_query;           /* as in struct request */
    size_t answer_max_bytes; /* likewise */
    bool has_slow_final;     /* as 18.16: on one thread, row by row. Set by scope_connect */
};

/* The URL may end in ?database=NAME. Nothing is sent yet. */
struct clickhouse *clickhouse_create(const char *url, bool is_query, const atomic_bool *cancel,
                                     GError **error);
void clickhouse_destroy(struct clickhouse *server);
DEFINE_AUTO(clickhouse, clickhouse_destroy)

bool clickhouse_check_name(const char *what, const char *name, GError **error);

bool clickhouse_run(struct clickhouse *server, GError **error, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Of the latest answer, or 0. */
enum clickhouse_code clickhouse_error_code(const struct clickhouse *server);

/* Runs a DROP, past the server's limit on its size where a query may lift that. Elsewhere it drops
 * nothing, and succeeds with `*is_too_large` set. */
bool clickhouse_drop(struct clickhouse *server, const char *statement, bool *is_too_large, GError **error);

/* Runs a SELECT. `rows` reads its answer, until the next request. */
bool clickhouse_select(struct clickhouse *server, struct reader *rows, GError **error, const char *format,
                       ...) G_GNUC_PRINTF(4, 5);

/* Runs a SELECT whose answer is one UInt64. */
bool clickhouse_select_number(struct clickhouse *server, uint64_t *number, GError **error, const char *format,
                              ...) G_GNUC_PRINTF(4, 5);

/* Selects `columns` of the rows of `table` that meet `condition` and whose `id` is one of `ids` (uint64_t).
 */
bool clickhouse_look_up(struct clickhouse *server, const char *table, const char *columns,
                        const char *condition, const GArray *ids, struct reader *rows, GError **error);

/* Call it before the first INSERT, and again when the server may have changed. */
bool clickhouse_prepare_inserts(struct clickhouse *server, GError **error);
/* Returns once the rows are in their shard's table. No rows, no request. */
bool clickhouse_insert(struct clickhouse *server, const char *table, const char *columns, const GString *rows,
                       GError **error);

/* After reading an answer: fails if it was not what was asked for. */
bool clickhouse_check_rows(const struct clickhouse *server, const struct reader *rows, GError **error);

void sql_append_string(GString *sql, const char *text);
char *sql_quote(const char *text);

/* An array is its length, then its elements. */
void row_put_integer(GString *row, uint64_t value, size_t width);
void row_put_length(GString *row, size_t length);
void row_put_string(GString *row, const char *text);
char *row_read_string(struct reader *row);
