/* Keeps a sound database at the store's path, whatever happens to its files. */
#include "store/private.h"

#include "base/lock.h"
#include "base/notice.h"

enum {
    LARGEST_LOG_BYTES = 2 << 20,
    LOG_SHARE_OF_LIMIT = 32,
    /* A read can go wrong once, on its way from a sound disk. */
    FINDINGS_OF_DAMAGE = 2,
};

int64_t store_log_bytes(const struct store *store)
{
    if (!store->limits.max_bytes)
        return LARGEST_LOG_BYTES;
    return CLAMP(store->limits.max_bytes / LOG_SHARE_OF_LIMIT, DATABASE_PAGE_BYTES, LARGEST_LOG_BYTES);
}

/* For the caller to close or to keep. */
static struct database *detach(struct store *store)
{
    g_clear_pointer(&store->dictionary, dictionary_destroy);
    return g_steal_pointer(&store->database);
}

static void close_untouched(struct database *database)
{
    if (database)
        database_keep_files(database);
    database_close(database);
}

static bool read_state(struct store *store, GError **error)
{
    struct database *database = store->database;
    database_begin(database, DATABASE_READ);
    sqlite3_stmt *state = database_query(database, "SELECT last_window FROM state");
    if (database_step(database, state))
        store->newest_window = sqlite3_column_int64(state, 0);
    else
        database_damaged(database, "its state");
    cursors_refresh(store);
    return database_end(database, error);
}

static bool take_over_from_damaged(struct store *store, GError **error)
{
    g_autofree char *directory = g_build_filename(store->files.directory, FILES_JUST_DAMAGED, NULL);
    struct database *damaged = database_open(directory, DATABASE_READ, NULL);
    bool taken = handover(store, damaged, error);
    database_close(damaged);
    g_autofree char *kept = taken ? files_date_just_damaged(&store->files, error) : NULL;
    if (!kept)
        return false;
    store->damages++;
    notice("a new store is started; the damaged one is kept, and 'hearth query --store %s' reads what is "
           "whole in it",
           kept);
    return true;
}

static bool take_over(struct store *store, GError **error)
{
    if (files_has_just_damaged(&store->files))
        return take_over_from_damaged(store, error);
    return (!store->predecessor && !store->newest_window) || handover(store, store->predecessor, error);
}

static bool attach(struct store *store, GError **error)
{
    struct files *files = &store->files;
    /* Two connections to one file would share the index of a log that has been removed. */
    if (store->predecessor && files_has_known_database(files))
        g_clear_pointer(&store->predecessor, close_untouched);
    if (!files_lock(files, error) || (files_has_just_damaged(files) && !files_set_aside(files, error)) ||
        !files_create(files, error))
        return false;
    store->database = migration_open(files, error);
    if (!store->database)
        return false;
    database_pragma(store->database, "wal_autocheckpoint", store_log_bytes(store) / DATABASE_PAGE_BYTES);
    database_pragma(store->database, "journal_size_limit", store_log_bytes(store));
    database_limit_size(store->database, store->limits.max_bytes);
    store->dictionary = dictionary_create(store->database);
    store->has_garbage = true;
    store->next_sweep_age_ns = 0;
    if (!take_over(store, error) || !read_state(store, error)) {
        close_untouched(detach(store));
        return false;
    }
    g_clear_pointer(&store->predecessor, close_untouched);
    files_note_opened(files);
    database_read_mark(store->database, &store->mark);
    return true;
}

static bool set_aside(struct store *store, GError **error)
{
    if (!files_check_room_aside(&store->files, store->limits.max_bytes, error)) {
        g_prefix_error(error, "%s; ", store->damage);
        return false;
    }
    close_untouched(detach(store));
    /* This one was damaged before it had taken over from the last. */
    if (files_has_just_damaged(&store->files))
        g_free(files_date_just_damaged(&store->files, NULL));
    if (!files_set_aside(&store->files, error))
        return false;
    notice("%s", store->damage);
    g_clear_pointer(&store->damage, g_free);
    return true;
}

static void note_removal(struct store *store)
{
    notice("the store in %s was removed or replaced; %s", store->files.directory,
           files_size_bytes(store->files.directory) ? "going on with what is there now"
                                                    : "a new one is started");
    store->removals++;
}

/* The file may have been moved and not removed, so it is left whole. */
static void leave_gone_database(struct store *store)
{
    database_empty_log(store->database);
    database_end(store->database, NULL);
    files_remove_stray_log(&store->files);
    note_removal(store);
    store->predecessor = detach(store);
    g_clear_pointer(&store->damage, g_free);
}

/* The log is still open, and has the latest windows. */
static bool save_gone_log(struct store *store, GError **error)
{
    bool saved = database_empty_log(store->database);
    if (!database_end(store->database, error))
        return false;
    if (!saved) {
        g_set_error(
            error, STORE_OBSTRUCTED, HEARTH_ERROR_FAILED,
            "the log of the store in %s was removed, and a query or a full disk keeps it from being saved",
            store->files.directory);
        return false;
    }
    notice("the log of the store in %s was removed; its windows are saved", store->files.directory);
    database_close(detach(store));
    return true;
}

/* Another program that empties the log into the file brings it to a later window of this store. */
static bool is_another_store(struct store *store)
{
    struct database_mark mark;
    if (!database_read_mark(store->database, &mark))
        return false;
    if (mark.last_window <= store->mark.last_window)
        return mark.last_window < store->mark.last_window ||
               mark.last_start_unix_ns != store->mark.last_start_unix_ns;
    if (mark.last_window > store->newest_window)
        return true;
    int64_t differing = database_run(
        store->database, "SELECT count(*) FROM spans WHERE first_window = ? AND level = 0 AND start_ns != ?",
        mark.last_window, mark.last_start_unix_ns);
    return database_end(store->database, NULL) && differing > 0;
}

static void leave_overwritten_database(struct store *store)
{
    close_untouched(detach(store));
    files_remove_log(&store->files);
    note_removal(store);
}

/* What is cached of the file may no longer be so. */
static bool accept_edit(struct store *store, GError **error)
{
    if (!database_verify(store->files.directory, error)) {
        database_keep_files(store->database);
        return false;
    }
    notice("another program has written to the store in %s; it passes the checks", store->files.directory);
    database_close(detach(store));
    return true;
}

static bool follow_files(struct store *store, GError **error)
{
    enum files_change change;
    if (!files_find_change(&store->files, &change, error))
        return false;
    if (change == FILES_GONE)
        leave_gone_database(store);
    else if (store->damage)
        return true;
    else if (change == FILES_LOG_GONE)
        return save_gone_log(store, error);
    else if (change == FILES_EMPTIED)
        store->damage =
            g_strdup_printf("the store in %s is damaged: its file is empty", store->files.directory);
    else if (change == FILES_EDITED && is_another_store(store))
        leave_overwritten_database(store);
    else if (change == FILES_EDITED)
        return accept_edit(store, error);
    return true;
}

static bool make_ready(struct store *store, GError **error)
{
    if (store->database && !follow_files(store, error))
        return false;
    if (store->damage && !set_aside(store, error)) {
        /* With nothing open, there is no telling whether the next try meets the same file. */
        if (!store->database)
            g_clear_pointer(&store->damage, g_free);
        return false;
    }
    return store->database || attach(store, error);
}

static bool try_work(struct store *store, store_work_function *work, void *data, GError **error)
{
    if (!make_ready(store, error))
        return false;
    bool done = !work || work(store, data, error);
    if (files_note_written(&store->files))
        database_read_mark(store->database, &store->mark);
    return done;
}

bool store_work(struct store *store, store_work_function *work, void *data, GError **error)
{
    LOCK_FOR_SCOPE(&store->work_lock);
    for (int tries = 1;; tries++) {
        g_autoptr(GError) cause = NULL;
        if (try_work(store, work, data, &cause))
            return true;
        if (cause->domain != STORE_DAMAGED || tries > FINDINGS_OF_DAMAGE) {
            g_propagate_error(error, g_steal_pointer(&cause));
            return false;
        }
        if (tries == FINDINGS_OF_DAMAGE && !store->damage)
            store->damage = g_strdup(cause->message);
    }
}

struct store *store_open(const char *directory, const struct store_limits *limits, GError **error)
{
    AUTO(store) store = g_new0(struct store, 1);
    store->files = (struct files){.directory = g_strdup(directory), .directory_fd = -1};
    store->limits = *limits;
    store->cursors = g_ptr_array_new();
    /* So that an agent that never runs for long still comes to every page. */
    store->patrol.next_page = g_random_int();
    g_mutex_init(&store->work_lock);
    g_mutex_init(&store->cursors_lock);
    if (!g_file_get_contents("/proc/sys/kernel/random/boot_id", &store->boot_id, NULL, NULL))
        store->boot_id = g_uuid_string_random();
    g_strchomp(store->boot_id);
    return store_work(store, NULL, NULL, error) ? g_steal_pointer(&store) : NULL;
}

void store_close(struct store *store)
{
    if (!store)
        return;
    if (store->damage)
        close_untouched(detach(store));
    database_close(detach(store));
    close_untouched(store->predecessor);
    fd_close(&store->files.directory_fd);
    g_ptr_array_unref(store->cursors);
    g_mutex_clear(&store->cursors_lock);
    g_mutex_clear(&store->work_lock);
    g_free(store->damage);
    g_free(store->boot_id);
    g_free(store->files.directory);
    g_free(store);
}

int64_t store_size_bytes(const struct store *store)
{
    return files_size_bytes(store->files.directory);
}

struct store_mishaps store_mishaps(const struct store *store)
{
    return (struct store_mishaps){store->removals, store->damages,
                                  files_count_set_aside(store->files.directory)};
}
