#include "store/span.h"

#include <string.h>

#include "base/clock.h"
#include "base/notice.h"

/* Of one event, decompressed. It bounds the agent's memory, and the sum's row: that is at most three times as
 * large, if the period changed and every time has to be spelled out. */
#define LARGEST_PARTS_BYTES ((size_t)64 << 20)
_Static_assert(3 * LARGEST_PARTS_BYTES < DATABASE_LARGEST_ROW_BYTES, "a sum must fit in a row");

/* Each divides the next, so that the end of a long period is the end of the short ones too. */
static const int64_t period_ns[SPAN_LEVELS] = {
    [SPAN_MINUTES] = 300 * NS_PER_S,
    [SPAN_HOUR] = 3600 * NS_PER_S,
    [SPAN_DAY] = 86400 * NS_PER_S,
};

static const char *const period_names[SPAN_LEVELS] = {"window", "five minutes", "hour", "day"};

bool span_step(struct database *database, sqlite3_stmt *statement, struct span *span)
{
    if (!database_step(database, statement))
        return false;
    *span = (struct span){
        .id = sqlite3_column_int64(statement, 0),
        .first_window = sqlite3_column_int64(statement, 1),
        .last_window = sqlite3_column_int64(statement, 2),
        .level = sqlite3_column_int64(statement, 3),
        .leaf = sqlite3_column_int(statement, 4),
        .start_unix_ns = sqlite3_column_int64(statement, 5),
        .end_unix_ns = sqlite3_column_int64(statement, 6),
        .age_clock_ns = sqlite3_column_int64(statement, 7),
        .facts = sqlite3_column_int64(statement, 8),
    };
    if (span->start_unix_ns < 0 || span->end_unix_ns < span->start_unix_ns)
        database_damaged(database, "a window's time");
    return database_ok(database);
}

bool span_first(struct database *database, sqlite3_stmt *statement, struct span *span)
{
    bool found = span_step(database, statement, span);
    sqlite3_reset(statement);
    return found;
}

void span_insert(struct database *database, struct span *span)
{
    database_run(database, "INSERT INTO spans (" SPAN_COLUMNS ") VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
                 span->first_window, span->last_window, span->level, span->leaf, span->start_unix_ns,
                 span->end_unix_ns, span->age_clock_ns, span->facts);
    span->id = database_last_id(database);
}

void span_delete(struct database *database, const struct span *span)
{
    database_run(database, "DELETE FROM blocks WHERE span = ?", span->id);
    database_run(database, "DELETE FROM spans WHERE id = ?", span->id);
}

bool span_insert_block(struct database *database, const struct span *span, const char *event,
                       int64_t recorded_ns, struct block_writer *writer, int64_t *room_bytes)
{
    g_autoptr(GBytes) block = block_writer_finish(writer);
    if ((int64_t)g_bytes_get_size(block) > *room_bytes)
        return false;
    *room_bytes -= (int64_t)g_bytes_get_size(block);
    sqlite3_stmt *insert = database_query(database, "INSERT INTO blocks VALUES (?1, ?6, ?2, ?3, ?4, ?5, ?7)",
                                          span->id, recorded_ns, writer->totals[MEASURE_COUNT],
                                          writer->totals[MEASURE_TIME], writer->totals[MEASURE_BYTES]);
    database_bind_text(insert, 6, event);
    database_bind_blob(insert, 7, g_bytes_get_data(block, NULL), g_bytes_get_size(block));
    database_finish(database, insert);
    return true;
}

GArray *spans_after(struct database *database, int64_t window)
{
    GArray *spans = g_array_new(FALSE, FALSE, sizeof(struct span));
    struct span span;
    while (span_first(database,
                      database_query(database,
                                     "SELECT " SPAN_COLUMNS " FROM spans WHERE first_window > ?" SPAN_ORDER,
                                     window),
                      &span)) {
        g_array_append_val(spans, span);
        window = MAX(span.first_window, span.last_window);
    }
    return spans;
}

static bool lies_between(const struct span *span, int64_t from_unix_ns, int64_t to_unix_ns,
                         int64_t longest_ns)
{
    int64_t duration_ns = span->end_unix_ns - span->start_unix_ns;
    int64_t middle_ns = span->start_unix_ns + duration_ns / 2;
    if (span->leaf)
        return from_unix_ns <= middle_ns && middle_ns < to_unix_ns;
    return from_unix_ns <= span->start_unix_ns && span->end_unix_ns < to_unix_ns && duration_ns <= longest_ns;
}

GArray *spans_between(struct database *database, int64_t from_unix_ns, int64_t to_unix_ns, int64_t longest_ns)
{
    GArray *spans = g_array_new(FALSE, FALSE, sizeof(struct span));
    sqlite3_stmt *rows = database_query(
        database, "SELECT " SPAN_COLUMNS " FROM spans WHERE end_ns >= ? AND start_ns < ?" SPAN_ORDER,
        from_unix_ns, to_unix_ns);
    struct span span, around = {0};
    int64_t covered_window = 0, middle_ns = from_unix_ns / 2 + to_unix_ns / 2;
    while (span_step(database, rows, &span)) {
        if (span.first_window <= covered_window)
            continue;
        if (lies_between(&span, from_unix_ns, to_unix_ns, longest_ns)) {
            g_array_append_val(spans, span);
            covered_window = span.last_window;
        } else if (span.leaf && span.start_unix_ns <= middle_ns && middle_ns < span.end_unix_ns) {
            around = span;
        }
    }
    if (spans->len == 0 && around.leaf)
        g_array_append_val(spans, around);
    return spans;
}

struct window spans_extent(const GArray *spans)
{
    int64_t start_ns = INT64_MAX, end_ns = 0;
    for (guint i = 0; i < spans->len; i++) {
        start_ns = MIN(start_ns, g_array_index(spans, struct span, i).start_unix_ns);
        end_ns = MAX(end_ns, g_array_index(spans, struct span, i).end_unix_ns);
    }
    return (struct window){start_ns, end_ns - start_ns};
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

GPtrArray *spans_events(struct database *database, const GArray *spans)
{
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < spans->len; i++) {
        sqlite3_stmt *rows = database_query(database, "SELECT event FROM blocks WHERE span = ?",
                                            g_array_index(spans, struct span, i).id);
        while (database_step(database, rows)) {
            if (!g_ptr_array_find_with_equal_func(names, database_text(rows, 0), g_str_equal, NULL))
                g_ptr_array_add(names, g_strdup(database_text(rows, 0)));
        }
    }
    g_ptr_array_sort(names, compare_names);
    return names;
}

int64_t spans_recorded_ns(struct database *database, const GArray *spans, const char *event)
{
    int64_t recorded_ns = 0;
    for (guint i = 0; i < spans->len; i++) {
        sqlite3_stmt *row =
            database_query(database, "SELECT recorded_ns FROM blocks WHERE span = ? AND event = ?",
                           g_array_index(spans, struct span, i).id);
        database_bind_text(row, 2, event);
        recorded_ns = add_saturating(recorded_ns, database_finish(database, row));
    }
    return recorded_ns;
}

void spans_check_sum(struct database *database, const struct block_sum *sum)
{
    if (sum && block_sum_damaged(sum))
        database_damaged(database, "a block of samples");
}

struct block_sum *spans_sum(struct database *database, const struct span *spans, size_t count,
                            const char *event, size_t max_bytes)
{
    AUTO(block_sum) sum = NULL;
    for (size_t i = 0; i < count && !(sum && block_sum_too_large(sum)); i++) {
        sqlite3_stmt *row =
            database_query(database, "SELECT data FROM blocks WHERE span = ? AND event = ?", spans[i].id);
        database_bind_text(row, 2, event);
        if (!database_step(database, row))
            continue;
        if (!sum)
            sum = block_sum_create(event, max_bytes);
        const void *block = sqlite3_column_blob(row, 0);
        block_sum_add(sum, block, (size_t)sqlite3_column_bytes(row, 0));
        sqlite3_reset(row);
    }
    spans_check_sum(database, sum);
    return database_ok(database) ? g_steal_pointer(&sum) : NULL;
}

/* False if it is too large. */
static bool insert_block_of_sum(struct database *database, const struct span *span, const GArray *parts,
                                const char *event, int64_t *room_bytes)
{
    AUTO(block_sum)
    sum = spans_sum(database, (struct span *)parts->data, parts->len, event, LARGEST_PARTS_BYTES);
    if (!sum || block_sum_too_large(sum))
        return !sum;
    struct block_writer writer = block_writer_start(block_sum_event(sum));
    for (struct block_row row; block_sum_next(sum, &row);)
        block_writer_add(&writer, &row);
    spans_check_sum(database, sum);
    return span_insert_block(database, span, event, spans_recorded_ns(database, parts, event), &writer,
                             room_bytes);
}

static void insert_sum(struct database *database, const GArray *parts, enum span_level level,
                       int64_t *room_bytes)
{
    struct window extent = spans_extent(parts);
    struct span span = g_array_index(parts, struct span, parts->len - 1);
    span.first_window = g_array_index(parts, struct span, 0).first_window;
    span.level = level;
    span.leaf = false;
    span.start_unix_ns = extent.start_unix_ns;
    span.end_unix_ns = extent.start_unix_ns + extent.duration_ns;
    span_insert(database, &span);
    g_autoptr(GPtrArray) events = spans_events(database, parts);
    for (guint i = 0; i < events->len; i++) {
        if (!insert_block_of_sum(database, &span, parts, events->pdata[i], room_bytes)) {
            span_delete(database, &span);
            notice("the last %s had too many stacks of %s to add up; the parts are kept in place of a sum",
                   period_names[level], (char *)events->pdata[i]);
            return;
        }
    }
}

void spans_close_periods(struct database *database, int64_t last_start_unix_ns, int64_t next_start_unix_ns,
                         int64_t room_bytes)
{
    for (enum span_level level = SPAN_MINUTES; level < SPAN_LEVELS; level++) {
        if (last_start_unix_ns / period_ns[level] == next_start_unix_ns / period_ns[level])
            return;
        int64_t summed = database_run(database, "SELECT summed_through FROM levels WHERE level = ?", level);
        g_autoptr(GArray) parts = spans_after(database, summed);
        if (parts->len == 0)
            return;
        insert_sum(database, parts, level, &room_bytes);
        database_run(database, "REPLACE INTO levels VALUES (?, ?)", level,
                     g_array_index(parts, struct span, parts->len - 1).last_window);
    }
}
