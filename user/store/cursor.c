/* Cursors: how far each destination has come through the store's windows. */
#include "store/private.h"

#include <sys/eventfd.h>

#include "base/lock.h"
#include "base/notice.h"

struct store_cursor {
    struct store *store;
    char *name;
    int wake_fd;
    _Atomic int64_t passed_window;
    _Atomic int64_t evicted_windows;
};

static sqlite3_stmt *select_cursor(struct database *database, const char *name)
{
    sqlite3_stmt *row = database_query(database, "SELECT evicted, passed FROM cursors WHERE name = ?");
    database_bind_text(row, 1, name);
    return row;
}

static bool enrol(struct store *store, void *data, GError **error)
{
    struct store_cursor *cursor = data;
    struct database *database = store->database;
    database_begin(database, DATABASE_WRITE);
    sqlite3_stmt *insert = database_query(database, "INSERT OR IGNORE INTO cursors VALUES (?2, ?1, 0)",
                                          store->oldest_window - 1);
    database_bind_text(insert, 2, cursor->name);
    database_finish(database, insert);
    sqlite3_stmt *row = select_cursor(database, cursor->name);
    if (database_step(database, row)) {
        cursor->evicted_windows = sqlite3_column_int64(row, 0);
        cursor->passed_window = sqlite3_column_int64(row, 1);
    }
    return database_end(database, error);
}

struct store_cursor *store_cursor_open(struct store *store, const char *name, GError **error)
{
    AUTO(store_cursor) cursor = g_new0(struct store_cursor, 1);
    cursor->store = store;
    cursor->name = g_strdup(name);
    cursor->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (cursor->wake_fd < 0) {
        error_set_errno(error, "cannot make an event descriptor");
        return NULL;
    }
    if (!store_work(store, enrol, cursor, error))
        return NULL;
    LOCK_FOR_SCOPE(&store->cursors_lock);
    g_ptr_array_add(store->cursors, cursor);
    return g_steal_pointer(&cursor);
}

void store_cursor_close(struct store_cursor *cursor)
{
    if (!cursor)
        return;
    g_mutex_lock(&cursor->store->cursors_lock);
    g_ptr_array_remove(cursor->store->cursors, cursor);
    g_mutex_unlock(&cursor->store->cursors_lock);
    fd_close(&cursor->wake_fd);
    g_free(cursor->name);
    g_free(cursor);
}

static bool save_position(struct store *store, void *data, GError **error)
{
    const struct store_cursor *cursor = data;
    database_begin(store->database, DATABASE_WRITE);
    sqlite3_stmt *update = database_query(
        store->database, "UPDATE cursors SET passed = ?, evicted = max(evicted, ?) WHERE name = ?",
        cursor->passed_window, cursor->evicted_windows);
    database_bind_text(update, 3, cursor->name);
    database_finish(store->database, update);
    return database_end(store->database, error);
}

struct reading {
    struct store_cursor *cursor;
    int64_t after;
    struct profile *window;
    int64_t number;
};

static bool read_next(struct database *database, struct reading *reading, GError **error)
{
    AUTO(profile) window = NULL;
    struct span span;
    reading->number = 0;
    database_begin(database, DATABASE_READ);
    sqlite3_stmt *row =
        database_query(database,
                       "SELECT " SPAN_COLUMNS
                       " FROM spans WHERE level = 0 AND leaf = 1 AND first_window > ? ORDER BY first_window",
                       reading->after);
    if (span_first(database, row, &span)) {
        window = store_load_span(database, &span);
        reading->number = span.first_window;
    }
    bool done = database_end(database, error);
    reading->window = done ? g_steal_pointer(&window) : NULL;
    return done;
}

static bool read_next_whole(struct store *store, void *data, GError **error)
{
    struct reading *reading = data;
    for (;;) {
        g_autoptr(GError) cause = NULL;
        reading->after = reading->cursor->passed_window;
        if (read_next(store->database, reading, &cause))
            return true;
        if (!reading->number || !database_found_bad_row(store->database)) {
            g_propagate_error(error, g_steal_pointer(&cause));
            return false;
        }
        notice("%s; that window is not sent", cause->message);
        reading->cursor->passed_window = reading->number;
        reading->cursor->evicted_windows++;
        if (!save_position(store, reading->cursor, error))
            return false;
    }
}

bool store_cursor_read(struct store_cursor *cursor, struct profile **window, int64_t *number, GError **error)
{
    eventfd_t wake_ups;
    eventfd_read(cursor->wake_fd, &wake_ups);
    struct reading reading = {.cursor = cursor};
    bool done = store_work(cursor->store, read_next_whole, &reading, error);
    *window = reading.window;
    *number = reading.number;
    return done;
}

static bool read_ahead(struct store *store, void *data, GError **error)
{
    return read_next(store->database, data, error);
}

struct profile *store_cursor_read_ahead(struct store_cursor *cursor, int64_t number)
{
    struct reading reading = {.cursor = cursor, .after = number - 1};
    store_work(cursor->store, read_ahead, &reading, NULL);
    if (reading.number != number)
        g_clear_pointer(&reading.window, profile_destroy);
    return reading.window;
}

int64_t store_cursor_newest(const struct store_cursor *cursor)
{
    return cursor->store->newest_window;
}

bool store_cursor_advance(struct store_cursor *cursor, int64_t number, GError **error)
{
    if (number <= cursor->passed_window)
        return true;
    cursor->passed_window = number;
    return store_work(cursor->store, save_position, cursor, error);
}

int store_cursor_fd(const struct store_cursor *cursor)
{
    return cursor->wake_fd;
}

struct store_backlog store_cursor_backlog(struct store_cursor *cursor)
{
    int64_t passed = cursor->passed_window, gone = cursor->store->oldest_window - 1;
    int64_t unsent = cursor->store->newest_window - MAX(passed, gone);
    return (struct store_backlog){MAX(unsent, 0), cursor->evicted_windows};
}

int64_t cursors_passed(struct store *store)
{
    LOCK_FOR_SCOPE(&store->cursors_lock);
    int64_t least = INT64_MAX;
    for (guint i = 0; i < store->cursors->len; i++) {
        int64_t passed = ((struct store_cursor *)store->cursors->pdata[i])->passed_window;
        least = MIN(least, passed);
    }
    return least;
}

void cursors_list(struct store *store, GHashTable *positions)
{
    LOCK_FOR_SCOPE(&store->cursors_lock);
    for (guint i = 0; i < store->cursors->len; i++) {
        const struct store_cursor *cursor = store->cursors->pdata[i];
        struct cursor_position position = {cursor->passed_window, cursor->evicted_windows};
        g_hash_table_insert(positions, g_strdup(cursor->name), g_memdup2(&position, sizeof(position)));
    }
}

void cursors_wake(struct store *store)
{
    LOCK_FOR_SCOPE(&store->cursors_lock);
    for (guint i = 0; i < store->cursors->len; i++)
        eventfd_write(store_cursor_fd(store->cursors->pdata[i]), 1);
}

void cursors_refresh(struct store *store)
{
    struct database *database = store->database;
    int64_t oldest =
        database_run(database, "SELECT min(first_window) FROM spans WHERE level = 0 AND leaf = 1");
    if (database_ok(database))
        store->oldest_window = oldest ? oldest : add_saturating(store->newest_window, 1);
    LOCK_FOR_SCOPE(&store->cursors_lock);
    for (guint i = 0; i < store->cursors->len; i++) {
        struct store_cursor *cursor = store->cursors->pdata[i];
        sqlite3_stmt *row = select_cursor(database, cursor->name);
        if (database_step(database, row))
            cursor->evicted_windows = MAX(cursor->evicted_windows, sqlite3_column_int64(row, 0));
    }
}
