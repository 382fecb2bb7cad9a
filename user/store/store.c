#include "store/private.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/notice.h"

enum {
    LARGEST_LOG_BYTES = 2 << 20,
    LOG_SHARE_OF_LIMIT = 32,
};

static bool lock_directory(struct store *store, GError **error)
{
    if (g_mkdir_with_parents(store->directory, 0700) != 0)
        return fail_errno(error, "cannot make the store's directory %s", store->directory);
    store->directory_fd = open(store->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (store->directory_fd < 0)
        return fail_errno(error, "cannot open the store's directory %s", store->directory);
    if (flock(store->directory_fd, LOCK_EX | LOCK_NB) == 0)
        return true;
    if (errno == EWOULDBLOCK)
        return fail(error,
                    "another agent is using the store in %s; stop it, or give this one its own --store",
                    store->directory);
    return fail_errno(error, "cannot lock the store in %s", store->directory);
}

static bool is_empty_directory(const char *path)
{
    g_autoptr(GDir) listing = g_dir_open(path, 0, NULL);
    return listing && !g_dir_read_name(listing);
}

/* SQLite gives its other files the database's mode. A directory that holds other things is not ours to close.
 */
static bool create_file(struct store *store, GError **error)
{
    struct stat status;
    if (is_empty_directory(store->directory) && fstat(store->directory_fd, &status) == 0 &&
        !(status.st_mode & S_ISVTX))
        fchmod(store->directory_fd, 0700);
    AUTO_FD fd = openat(store->directory_fd, DATABASE_FILE, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0 || fstat(fd, &status) != 0)
        return fail_errno(error, "cannot open %s/" DATABASE_FILE, store->directory);
    if (!S_ISREG(status.st_mode) || status.st_uid != geteuid())
        return fail(error, "%s/" DATABASE_FILE " is not a plain file of the user that the agent runs as",
                    store->directory);
    return true;
}

/* For a store that was restored from a copy with wider modes. */
static void keep_private(struct store *store)
{
    fchmodat(store->directory_fd, DATABASE_FILE, 0600, AT_SYMLINK_NOFOLLOW);
    fchmodat(store->directory_fd, DATABASE_FILE "-wal", 0600, AT_SYMLINK_NOFOLLOW);
    fchmodat(store->directory_fd, DATABASE_FILE "-shm", 0600, AT_SYMLINK_NOFOLLOW);
}

static bool read_state(struct store *store, GError **error)
{
    struct database *database = store->database;
    int64_t log_bytes = LARGEST_LOG_BYTES;
    if (store->limits.max_bytes)
        log_bytes = CLAMP(store->limits.max_bytes / LOG_SHARE_OF_LIMIT, DATABASE_PAGE_BYTES, log_bytes);
    database_pragma(database, "wal_autocheckpoint", log_bytes / DATABASE_PAGE_BYTES);
    database_pragma(database, "journal_size_limit", log_bytes);
    database_begin(database, DATABASE_READ);
    sqlite3_stmt *state = database_query(database, "SELECT last_window FROM state");
    if (database_step(database, state))
        store->newest_window = sqlite3_column_int64(state, 0);
    else
        database_damaged(database, "its state");
    cursors_refresh(store);
    return database_end(database, error);
}

struct store *store_open(const char *directory, const struct store_limits *limits, GError **error)
{
    AUTO(store) store = g_new0(struct store, 1);
    store->directory = g_strdup(directory);
    store->directory_fd = -1;
    store->limits = *limits;
    store->has_garbage = true;
    store->cursors = g_ptr_array_new();
    g_mutex_init(&store->cursors_lock);
    if (!g_file_get_contents("/proc/sys/kernel/random/boot_id", &store->boot_id, NULL, NULL))
        store->boot_id = g_uuid_string_random();
    g_strchomp(store->boot_id);
    if (!lock_directory(store, error) || !create_file(store, error))
        return NULL;
    store->database = database_open(directory, DATABASE_CREATE, error);
    if (!store->database || !read_state(store, error))
        return NULL;
    keep_private(store);
    store->dictionary = dictionary_create(store->database);
    return g_steal_pointer(&store);
}

void store_close(struct store *store)
{
    if (!store)
        return;
    dictionary_destroy(store->dictionary);
    database_close(store->database);
    fd_close(&store->directory_fd);
    g_ptr_array_unref(store->cursors);
    g_mutex_clear(&store->cursors_lock);
    g_free(store->boot_id);
    g_free(store->directory);
    g_free(store);
}

int64_t store_size_bytes(const struct store *store)
{
    static const char *const files[] = {DATABASE_FILE, DATABASE_FILE "-wal", DATABASE_FILE "-shm"};
    int64_t bytes = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
        struct stat status;
        if (fstatat(store->directory_fd, files[i], &status, 0) == 0)
            bytes += status.st_size;
    }
    return bytes;
}

/* Numbers the window and dates it on the age clock, by which windows expire. That clock follows the time
 * since boot, and asks the calendar only how long the machine was down, so setting the date expires nothing.
 */
static void place_window(struct store *store, struct span *span, int64_t *last_start_unix_ns)
{
    struct database *database = store->database;
    sqlite3_stmt *state = database_query(
        database,
        "SELECT last_window, last_start_ns, last_end_ns, age_clock_ns, boot_id, boot_ns FROM state");
    if (!database_step(database, state)) {
        database_damaged(database, "its state");
        return;
    }
    int64_t boot_ns = clock_read_ns(CLOCK_BOOTTIME);
    int64_t elapsed_ns = strcmp(database_text(state, 4), store->boot_id) == 0
                             ? boot_ns - MAX(sqlite3_column_int64(state, 5), 0)
                             : span->end_unix_ns - MAX(sqlite3_column_int64(state, 2), 0);
    span->first_window = span->last_window = add_saturating(sqlite3_column_int64(state, 0), 1);
    span->age_clock_ns = add_saturating(sqlite3_column_int64(state, 3),
                                        MAX(elapsed_ns, span->end_unix_ns - span->start_unix_ns));
    *last_start_unix_ns = sqlite3_column_int64(state, 1);
    sqlite3_reset(state);
    sqlite3_stmt *update = database_query(
        database,
        "UPDATE state SET last_window = ?, last_start_ns = ?, last_end_ns = ?, age_clock_ns = ?,"
        " boot_ns = ?, boot_id = ?",
        span->last_window, span->start_unix_ns, span->end_unix_ns, span->age_clock_ns, boot_ns);
    database_bind_text(update, 6, store->boot_id);
    database_finish(database, update);
}

static void insert_event(struct store *store, const struct span *span, const struct profile *window,
                         event_id event)
{
    size_t count;
    const struct sample *samples = profile_samples(window, &count);
    g_autoptr(GArray) rows = g_array_new(FALSE, FALSE, sizeof(struct block_row));
    for (size_t i = 0; i < count; i++) {
        if (samples[i].event != event)
            continue;
        struct block_row row;
        row.labels = dictionary_add_labels(store->dictionary, samples[i].labels);
        row.stack = dictionary_add_stack(store->dictionary, samples[i].stack);
        memcpy(row.values, samples[i].values, sizeof(row.values));
        g_array_append_val(rows, row);
    }
    g_array_sort(rows, block_row_compare);
    struct block_writer writer = block_writer_start(profile_event(window, event));
    for (guint i = 0; i < rows->len; i++)
        block_writer_add(&writer, &g_array_index(rows, struct block_row, i));
    span_insert_block(store->database, span, profile_event(window, event)->name,
                      span->end_unix_ns - span->start_unix_ns, &writer);
}

static bool append(struct store *store, const struct profile *window, bool with_sums, GError **error)
{
    struct window time = profile_time_range(window);
    struct span span = {.leaf = true, .start_unix_ns = MAX(time.start_unix_ns, 0)};
    span.end_unix_ns = add_saturating(span.start_unix_ns, MAX(time.duration_ns, 0));
    int64_t last_start_unix_ns = 0;
    database_begin(store->database, DATABASE_WRITE);
    place_window(store, &span, &last_start_unix_ns);
    if (with_sums)
        spans_close_periods(store->database, last_start_unix_ns, span.start_unix_ns);
    else
        database_run(store->database, "REPLACE INTO levels VALUES (?2, ?1), (?3, ?1), (?4, ?1)",
                     span.first_window - 1, SPAN_MINUTES, SPAN_HOUR, SPAN_DAY);
    dictionary_use_profile(store->dictionary, window);
    span.facts = (int64_t)dictionary_add_labels(store->dictionary, profile_facts(window));
    span_insert(store->database, &span);
    for (event_id event = 0; event < profile_event_count(window); event++)
        insert_event(store, &span, window, event);
    if (!database_end(store->database, error)) {
        dictionary_forget(store->dictionary);
        return false;
    }
    store->newest_window = span.last_window;
    cursors_wake(store);
    return true;
}

bool store_append(struct store *store, const struct profile *window, GError **error)
{
    g_autoptr(GError) cause = NULL;
    if (append(store, window, true, &cause))
        return true;
    if (!database_found_damage(store->database)) {
        /* On a full disk, the log's space may be what is missing. */
        database_empty_log(store->database);
        return fail(error, "%s", cause->message);
    }
    /* A damaged block cannot be added up, but must not keep every later window out. */
    if (!append(store, window, false, error))
        return false;
    notice("%s; the windows around it stay as they are until they expire", cause->message);
    return true;
}
