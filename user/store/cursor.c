/* Cursors: how far each destination has come through the store's windows. */
#include "store/private.h"

#include <sys/eventfd.h>

#include "base/lock.h"
#include "base/notice.h"

struct store_cursor {
    struct store *store;
    char *name;
    struct database *database; /* its own, for its own thread */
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

static bool enrol(struct store_cursor *cursor, GError **error)
{
    struct database *database = cursor->database;
    database_begin(database, DATABASE_WRITE);
    sqlite3_stmt *insert = database_query(database, "INSERT OR IGNORE INTO cursors VALUES (?2, ?1, 0)",
                                          cursor->store->oldest_window - 1);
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
    cursor->database = database_open(store->directory, DATABASE_WRITE, error);
    if (!cursor->database || !enrol(cursor, error))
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
    database_close(cursor->database);
    fd_close(&cursor->wake_fd);
    g_free(cursor->name);
    g_free(cursor);
}

static bool pass(struct store_cursor *cursor, int64_t number, int64_t evicted, GError **error)
{
    if (number <= cursor->passed_window)
        return true;
    cursor->passed_window = number;
    cursor->evicted_windows += evicted;
    database_begin(cursor->database, DATABASE_WRITE);
    sqlite3_stmt *update = database_query(
        cursor->database, "UPDATE cursors SET passed = ?, evicted = evicted + ? WHERE name = ?", number,
        evicted);
    database_bind_text(update, 3, cursor->name);
    database_finish(cursor->database, update);
    return database_end(cursor->database, error);
}

static bool read_next(struct store_cursor *cursor, struct profile **window, int64_t *number, GError **error)
{
    struct database *database = cursor->database;
    AUTO(profile) profile = NULL;
    struct span span;
    *number = 0;
    database_begin(database, DATABASE_READ);
    sqlite3_stmt *row =
        database_query(database,
                       "SELECT " SPAN_COLUMNS
                       " FROM spans WHERE level = 0 AND leaf = 1 AND first_window > ? ORDER BY first_window",
                       cursor->passed_window);
    if (span_first(database, row, &span)) {
        g_autoptr(GArray) spans = g_array_new(FALSE, FALSE, sizeof(span));
        g_array_append_val(spans, span);
        profile = store_load(database, spans, &(struct store_query){0});
        *number = span.first_window;
    }
    bool done = database_end(database, error);
    *window = done ? g_steal_pointer(&profile) : NULL;
    return done;
}

bool store_cursor_read(struct store_cursor *cursor, struct profile **window, int64_t *number, GError **error)
{
    eventfd_t wake_ups;
    eventfd_read(cursor->wake_fd, &wake_ups);
    for (;;) {
        g_autoptr(GError) cause = NULL;
        if (read_next(cursor, window, number, &cause))
            return true;
        if (!*number || !database_found_damage(cursor->database))
            return fail(error, "%s", cause->message);
        notice("%s; that window is not sent", cause->message);
        if (!pass(cursor, *number, 1, error))
            return false;
    }
}

bool store_cursor_advance(struct store_cursor *cursor, int64_t number, GError **error)
{
    return pass(cursor, number, 0, error);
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
        int64_t evicted = database_finish(database, select_cursor(database, cursor->name));
        if (database_ok(database))
            cursor->evicted_windows = evicted;
    }
}
