/* Takes the queue of windows over from a database that is damaged or gone. Each read of that one is a
 * transaction of its own, whose failure costs only what it was to give. */
#include "store/private.h"

#include <inttypes.h>

#include "base/notice.h"

struct queue {
    int64_t oldest_window, newest_window;
    GHashTable *positions; /* as for cursors_list */
    GArray *unsent;        /* spans, oldest first */
};

static int64_t read_number(struct database *from, const char *sql)
{
    database_begin(from, DATABASE_READ);
    int64_t number = database_run(from, sql);
    return database_end(from, NULL) ? number : 0;
}

static bool read_positions(struct database *from, GHashTable *positions)
{
    database_begin(from, DATABASE_READ);
    sqlite3_stmt *rows = database_query(from, "SELECT passed, evicted, name FROM cursors");
    while (database_step(from, rows)) {
        struct cursor_position position = {sqlite3_column_int64(rows, 0), sqlite3_column_int64(rows, 1)};
        g_hash_table_insert(positions, g_strdup(database_text(rows, 2)),
                            g_memdup2(&position, sizeof(position)));
    }
    return database_end(from, NULL);
}

static int compare_spans(const void *a, const void *b)
{
    const struct span *left = a, *right = b;
    return (left->first_window > right->first_window) - (left->first_window < right->first_window);
}

/* By the index, or else through the table from its end, so that damage among old windows is met last. */
static void read_unsent(struct database *from, int64_t passed_window, GArray *unsent)
{
    static const char *const ways[] = {
        "SELECT " SPAN_COLUMNS " FROM spans WHERE level = 0 AND leaf = 1 AND first_window > ?",
        "SELECT " SPAN_COLUMNS
        " FROM spans NOT INDEXED WHERE level = 0 AND first_window > ? ORDER BY id DESC",
    };
    bool whole = false;
    for (size_t way = 0; way < G_N_ELEMENTS(ways) && !whole; way++) {
        database_begin(from, DATABASE_READ);
        sqlite3_stmt *rows = database_query(from, ways[way], passed_window);
        for (struct span span; span_step(from, rows, &span);)
            g_array_append_val(unsent, span);
        whole = database_end(from, NULL);
    }
    g_array_sort(unsent, compare_spans);
}

static void read_queue(struct store *store, struct database *from, struct queue *queue)
{
    if (!(from && read_positions(from, queue->positions)) && !store->newest_window)
        notice(
            "the damaged store does not tell which windows were pushed; if any were waiting, they are not");
    cursors_list(store, queue->positions);
    int64_t least_passed = INT64_MAX;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, queue->positions);
    for (struct cursor_position *position; g_hash_table_iter_next(&iterator, NULL, (void **)&position);) {
        least_passed = MIN(least_passed, position->passed_window);
        queue->newest_window = MAX(queue->newest_window, position->passed_window);
    }
    if (!from)
        return;
    int64_t numbered = read_number(from, "SELECT last_window FROM state");
    int64_t stored = read_number(from, "SELECT max(first_window) FROM spans");
    queue->newest_window = MAX(queue->newest_window, MAX(numbered, stored));
    if (!queue->oldest_window)
        queue->oldest_window =
            read_number(from, "SELECT min(first_window) FROM spans WHERE level = 0 AND leaf = 1");
    read_unsent(from, least_passed, queue->unsent);
}

static bool copy_unsent(struct store *store, struct database *from, const GArray *unsent, GError **error)
{
    int64_t copied_window = read_number(store->database, "SELECT last_window FROM state");
    for (guint i = 0; i < unsent->len; i++) {
        const struct span *span = &g_array_index(unsent, struct span, i);
        if (span->first_window <= copied_window)
            continue;
        database_begin(from, DATABASE_READ);
        AUTO(profile) window = store_load_span(from, span);
        if (database_end(from, NULL) && !append_numbered(store, window, span->first_window, error))
            return false;
        copied_window = span->first_window;
    }
    return true;
}

/* Returns how many of the windows that the cursor had yet to pass are not here. */
static int64_t place_cursor(struct database *database, const struct queue *queue, const char *name,
                            const struct cursor_position *position)
{
    int64_t done_window = MAX(position->passed_window, MAX(queue->oldest_window, 1) - 1);
    int64_t present =
        database_run(database, "SELECT count(*) FROM spans WHERE level = 0 AND leaf = 1 AND first_window > ?",
                     done_window);
    int64_t lost = MAX(queue->newest_window - done_window - present, 0);
    sqlite3_stmt *row =
        database_query(database,
                       "INSERT INTO cursors VALUES (?3, ?1, ?2) ON CONFLICT (name)"
                       " DO UPDATE SET passed = max(passed, ?1), evicted = ?2",
                       position->passed_window, add_saturating(position->evicted_windows, lost));
    database_bind_text(row, 3, name);
    database_finish(database, row);
    return lost;
}

static bool write_queue(struct database *database, const struct queue *queue, GError **error)
{
    int64_t most_lost = 0;
    database_begin(database, DATABASE_WRITE);
    database_run(database, "UPDATE state SET last_window = max(last_window, ?)", queue->newest_window);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, queue->positions);
    for (void *name, *position; g_hash_table_iter_next(&iterator, &name, &position);) {
        int64_t lost = place_cursor(database, queue, name, position);
        most_lost = MAX(most_lost, lost);
    }
    if (!database_end(database, error))
        return false;
    if (most_lost)
        notice("windows that were still to be pushed cannot be read, and count as evicted: %" PRId64,
               most_lost);
    return true;
}

bool handover(struct store *store, struct database *predecessor, GError **error)
{
    g_autoptr(GHashTable) positions = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autoptr(GArray) unsent = g_array_new(FALSE, FALSE, sizeof(struct span));
    struct queue queue = {store->oldest_window, store->newest_window, positions, unsent};
    read_queue(store, predecessor, &queue);
    return copy_unsent(store, predecessor, unsent, error) && write_queue(store->database, &queue, error);
}
