/* Keeps the store within its limits: rolls up, evicts, sweeps the dictionary and gives space back. */
#include "store/private.h"

#include "base/clock.h"

enum {
    /* Five-minute sums are kept this many times as long as windows. */
    MINUTES_DETAIL_FACTOR = 7,
    /* A sweep reads the whole dictionary, so expiry alone sets one off only so often in the retention time.
     */
    SWEEPS_PER_RETENTION = 16,
    /* Of --max-size, in per cent. Above the high mark is room for the log; down to the low one, for a while
     * without evicting. */
    HIGH_MARK = 85,
    LOW_MARK = 75,
    RELEASED_PAGES_PER_TRIM = 256,
};

/* When space is short, detail older than this goes before any history does. */
#define PRESSED_DETAIL_NS (3600 * NS_PER_S)

static void remove_span(struct database *database, const struct span *span)
{
    if (span->level == SPAN_WINDOW)
        database_run(database, "UPDATE cursors SET evicted = evicted + 1 WHERE passed < ?",
                     span->last_window);
    span_delete(database, span);
}

static void remove_spans(struct database *database, sqlite3_stmt *rows)
{
    for (struct span span; span_step(database, rows, &span);)
        remove_span(database, &span);
}

static void roll_up(struct store *store, enum span_level level, int64_t before_age_ns)
{
    struct database *database = store->database;
    int64_t passed_window = cursors_passed(store);
    struct span sum;
    while (span_first(database,
                      database_query(database,
                                     "SELECT " SPAN_COLUMNS
                                     " FROM spans WHERE level = ? AND leaf = 0 ORDER BY first_window",
                                     level),
                      &sum) &&
           sum.age_clock_ns <= before_age_ns && sum.last_window <= passed_window) {
        remove_spans(database, database_query(database,
                                              "SELECT " SPAN_COLUMNS
                                              " FROM spans WHERE first_window BETWEEN ? AND ? AND +level < ?",
                                              sum.first_window, sum.last_window, level));
        database_run(database, "UPDATE spans SET leaf = 1 WHERE id = ?", sum.id);
        database_ease_log(database);
    }
}

/* The newest window is never among those that may be evicted. */
static bool find_oldest_leaf(struct store *store, struct span *leaf)
{
    sqlite3_stmt *row =
        database_query(store->database, "SELECT " SPAN_COLUMNS " FROM spans WHERE leaf" SPAN_ORDER);
    return span_first(store->database, row, leaf) && leaf->last_window < store->newest_window;
}

/* The sums that hold the oldest leaf start where it does, and go with it. Their other parts stay. */
static void evict(struct store *store, const struct span *oldest_leaf)
{
    remove_spans(store->database,
                 database_query(store->database, "SELECT " SPAN_COLUMNS " FROM spans WHERE first_window <= ?",
                                oldest_leaf->first_window));
    database_ease_log(store->database);
    store->has_garbage = true;
}

/* False if a block is damaged, so that some marks may be missing. */
static bool mark_span(struct database *database, const struct span *span, struct id_map *marks)
{
    bool whole = true;
    sqlite3_stmt *blocks = database_query(database, "SELECT data FROM blocks WHERE span = ?", span->id);
    while (database_step(database, blocks)) {
        AUTO(block_sum) sum = block_sum_create("", SIZE_MAX);
        const void *block = sqlite3_column_blob(blocks, 0);
        block_sum_add(sum, block, (size_t)sqlite3_column_bytes(blocks, 0));
        for (struct block_row row; block_sum_next(sum, &row);) {
            id_map_mark(&marks[DICTIONARY_LABEL_SETS], row.labels);
            id_map_mark(&marks[DICTIONARY_STACKS], row.stack);
        }
        whole &= !block_sum_damaged(sum);
    }
    return whole;
}

/* A sum refers to all that its parts do, so they are read only in place of a damaged one. */
static void mark_spans(struct database *database, struct id_map *marks)
{
    sqlite3_stmt *rows = database_query(database, "SELECT " SPAN_COLUMNS " FROM spans" SPAN_ORDER);
    int64_t marked_window = 0;
    for (struct span span; span_step(database, rows, &span);) {
        id_map_mark(&marks[DICTIONARY_LABEL_SETS], (uint64_t)span.facts);
        if (span.first_window > marked_window && mark_span(database, &span, marks))
            marked_window = span.last_window;
    }
}

static void sweep(struct store *store, int64_t now_age_ns)
{
    struct id_map marks[DICTIONARY_TABLES] = {0};
    mark_spans(store->database, marks);
    dictionary_sweep(store->dictionary, marks);
    store->has_garbage = false;
    store->next_sweep_age_ns = add_saturating(now_age_ns, store->limits.retention_ns / SWEEPS_PER_RETENTION);
}

static void expire(struct store *store, int64_t now_age_ns)
{
    struct span leaf;
    while (find_oldest_leaf(store, &leaf) && leaf.age_clock_ns <= now_age_ns - store->limits.retention_ns)
        evict(store, &leaf);
    if (store->has_garbage && now_age_ns >= store->next_sweep_age_ns)
        sweep(store, now_age_ns);
}

static int64_t used_pages(struct database *database)
{
    return database_run(database, "PRAGMA page_count") - database_run(database, "PRAGMA freelist_count");
}

static int64_t mark_pages(const struct store *store, int percent)
{
    return MAX(store->limits.max_bytes - DATABASE_LOG_INDEX_BYTES, 0) / 100 * percent / DATABASE_PAGE_BYTES;
}

/* What the dictionary will shed is known only after a sweep, so this evicts a share of the history's bytes.
 */
static bool evict_share(struct store *store, double share)
{
    struct database *database = store->database;
    double left_bytes =
        share * (double)database_run(
                    database, "SELECT sum(length(data)) FROM spans JOIN blocks ON span = id WHERE leaf");
    bool evicted = false;
    for (struct span leaf; left_bytes >= 0 && find_oldest_leaf(store, &leaf); evicted = true) {
        left_bytes -=
            (double)database_run(database, "SELECT sum(length(data)) FROM blocks WHERE span = ?", leaf.id);
        evict(store, &leaf);
    }
    return evicted;
}

static void make_room(struct store *store, int64_t now_age_ns)
{
    int64_t low_pages = mark_pages(store, LOW_MARK);
    roll_up(store, SPAN_MINUTES, now_age_ns - PRESSED_DETAIL_NS);
    if (store->has_garbage)
        sweep(store, now_age_ns);
    for (int64_t used; (used = used_pages(store->database)) > low_pages;) {
        if (!evict_share(store, (double)(used - low_pages) / (double)used))
            return;
        sweep(store, now_age_ns);
    }
}

/* Free pages are used again, and moving them costs writes: the file shrinks only when it is past its limit or
 * a quarter of it is free. */
static void release_pages(struct store *store)
{
    int64_t pages = database_run(store->database, "PRAGMA page_count");
    int64_t free_pages = pages - used_pages(store->database);
    int64_t surplus = free_pages > pages / 4 ? RELEASED_PAGES_PER_TRIM : 0;
    if (store->limits.max_bytes)
        surplus = MAX(surplus, pages - mark_pages(store, HIGH_MARK));
    if (surplus <= 0 || free_pages <= 0)
        return;
    /* Each moved page changes those that point to it too. A file past its limit has no room to keep within.
     */
    int64_t room_pages = database_make_room(store->database) / DATABASE_PAGE_BYTES / 2;
    if (room_pages > 0)
        surplus = MIN(surplus, room_pages);
    database_pragma(store->database, "incremental_vacuum", MIN(surplus, free_pages));
}

/* SQLite empties the log by itself, but does not say when damage keeps it from that. */
static bool log_is_overdue(const struct store *store)
{
    int64_t max_bytes = store->limits.max_bytes;
    return store->files.known[STORE_FILE_LOG].st_size > 2 * store_log_bytes(store) ||
           (max_bytes && store_size_bytes(store) > max_bytes / 100 * (HIGH_MARK + 100) / 2);
}

static bool trim(struct store *store, G_GNUC_UNUSED void *unused, GError **error)
{
    struct database *database = store->database;
    const struct store_limits *limits = &store->limits;
    database_begin(database, DATABASE_WRITE);
    int64_t now_age_ns = database_run(database, "SELECT max(age_clock_ns, 0) FROM state");
    if (limits->detail_ns) {
        roll_up(store, SPAN_MINUTES, now_age_ns - limits->detail_ns);
        roll_up(store, SPAN_HOUR, now_age_ns - multiply_saturating(limits->detail_ns, MINUTES_DETAIL_FACTOR));
    }
    if (limits->retention_ns)
        expire(store, now_age_ns);
    if (limits->max_bytes && used_pages(database) > mark_pages(store, HIGH_MARK))
        make_room(store, now_age_ns);
    release_pages(store);
    if (!database_end(database, error)) {
        store->has_garbage = true;
        return false;
    }
    if (log_is_overdue(store))
        database_empty_log(database);
    database_begin(database, DATABASE_READ);
    cursors_refresh(store);
    return database_end(database, error) && patrol_step(store, error);
}

bool store_trim(struct store *store, GError **error)
{
    return store_work(store, trim, NULL, error);
}
