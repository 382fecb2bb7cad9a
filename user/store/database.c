#include "store/database.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "store/schema.h"

enum {
    BUSY_TIMEOUT_MS = 30000,
    CACHE_KIB = 1024,
    /* What any commit changes, of the header, the free list, and the small tables and their indexes. */
    COMMIT_BYTES = 14 * DATABASE_PAGE_BYTES,
    /* Between two looks at the log, rows can change about this share of the limit. */
    UNWEIGHED_SHARE_OF_LIMIT = 64,
    PAGES_PER_ROW = 2,
    PRIMARY_STATUS_MASK = 0xff,
    /* SQLite keeps its locks there, and never writes that page. */
    LOCK_PAGE_OFFSET = 1 << 30,
};

/* Only with the log is a commit one flush, and do readers never wait. */
#define USE_LOG "PRAGMA journal_mode = WAL"

struct database {
    sqlite3 *connection;
    char *directory;
    GHashTable *statements; /* by the address of their text */
    GError *failure;
    bool has_checksums;
    bool found_bad_row;
    int64_t max_bytes;
    int64_t unweighed_rows; /* changed since the log's size was looked at */
    bool log_is_held;       /* by a reader, in this transaction */
};

bool database_ok(const struct database *database)
{
    return !database->failure;
}

void database_fail(struct database *database, const char *format, ...)
{
    if (database->failure)
        return;
    va_list arguments;
    va_start(arguments, format);
    database->failure = g_error_new_valist(HEARTH_ERROR, HEARTH_ERROR_FAILED, format, arguments);
    va_end(arguments);
}

void database_refuse(struct database *database, const char *message)
{
    if (!database->failure)
        database->failure = g_error_new_literal(HEARTH_ERROR, HEARTH_ERROR_USAGE, message);
}

static void fail_with_cause(struct database *database, GQuark domain, const char *cause)
{
    if (database->failure)
        return;
    database->failure = g_error_new(domain, HEARTH_ERROR_FAILED,
                                    domain == STORE_DAMAGED ? "the store in %s is damaged: %s"
                                                            : "cannot use the store in %s: %s",
                                    database->directory, cause);
}

void database_damaged(struct database *database, const char *what)
{
    database->found_bad_row |= database_ok(database);
    g_autofree char *cause = g_strconcat(what, " cannot be read", NULL);
    fail_with_cause(database, STORE_DAMAGED, cause);
}

bool database_found_bad_row(const struct database *database)
{
    return database->found_bad_row;
}

static GQuark domain_of(int status, int system_errno)
{
    if (status == SQLITE_IOERR_DATA)
        return STORE_DAMAGED;
    switch (status & PRIMARY_STATUS_MASK) {
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
    case SQLITE_CONSTRAINT: /* a window's number is taken */
        return STORE_DAMAGED;
    case SQLITE_FULL:
    case SQLITE_BUSY:
        return STORE_OBSTRUCTED;
    default:
        return store_domain_of_errno(system_errno);
    }
}

static bool check(struct database *database, int status)
{
    if (status == SQLITE_OK || status == SQLITE_ROW || status == SQLITE_DONE)
        return true;
    int primary = status & PRIMARY_STATUS_MASK;
    int system_errno = primary == SQLITE_IOERR || primary == SQLITE_CANTOPEN
                           ? sqlite3_system_errno(database->connection)
                           : 0;
    const char *cause = system_errno ? g_strerror(system_errno) : sqlite3_errmsg(database->connection);
    fail_with_cause(database, domain_of(status, system_errno),
                    status == SQLITE_IOERR_DATA ? "a page does not match its checksum" : cause);
    return false;
}

static void execute(struct database *database, const char *sql)
{
    if (database_ok(database))
        check(database, sqlite3_exec(database->connection, sql, NULL, NULL, NULL));
}

void database_pragma(struct database *database, const char *name, int64_t value)
{
    g_autofree char *sql = g_strdup_printf("PRAGMA %s = %" PRId64, name, value);
    execute(database, sql);
}

static void finalize(void *statement)
{
    sqlite3_finalize(statement);
}

/* Without psow, SQLite may write a page of the log in two parts, which could not be given a checksum. */
static char *uri_of(const char *path, bool has_checksums, bool is_immutable)
{
    g_autofree char *absolute = g_canonicalize_filename(path, NULL);
    g_autofree char *escaped = g_uri_escape_string(absolute, "/", FALSE);
    return g_strdup_printf("file://%s?psow=1&checksums=%d&immutable=%d", escaped, has_checksums,
                           is_immutable);
}

static struct database *connect_to(const char *path, bool has_checksums, bool is_immutable, int flags)
{
    struct database *database = g_new0(struct database, 1);
    database->directory = g_path_get_dirname(path);
    database->statements = g_hash_table_new_full(NULL, NULL, NULL, finalize);
    database->has_checksums = has_checksums;
    g_autofree char *uri = uri_of(path, has_checksums, is_immutable);
    flags |= SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX;
    if (!check(database, sqlite3_open_v2(uri, &database->connection, flags, checked_pages_vfs())))
        return database;
    sqlite3_extended_result_codes(database->connection, true);
    sqlite3_busy_timeout(database->connection, BUSY_TIMEOUT_MS);
    sqlite3_limit(database->connection, SQLITE_LIMIT_LENGTH, DATABASE_LARGEST_ROW_BYTES);
    /* A store may have been copied from anywhere, and hearth's own have neither views nor triggers. */
    sqlite3_db_config(database->connection, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
    sqlite3_db_config(database->connection, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
    sqlite3_db_config(database->connection, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    return database;
}

static bool has_hearths_id(struct database *database)
{
    return database_run(database, "PRAGMA application_id") == SCHEMA_APPLICATION_ID;
}

/* The format's version, 0 for an empty database. Fails on a newer one, and on another program's database. */
static int64_t check_version(struct database *database)
{
    int64_t version = database_run(database, "PRAGMA user_version");
    if (version > 0 ? !has_hearths_id(database)
                    : version < 0 || database_run(database, "SELECT count(*) FROM sqlite_master") > 0)
        database_fail(database, "%s/" DATABASE_FILE " is not a hearth store", database->directory);
    else if (version > SCHEMA_VERSION)
        database_fail(database,
                      "the store in %s has format version %" PRId64
                      ", newer than this hearth's %d; upgrade hearth or name another store",
                      database->directory, version, SCHEMA_VERSION);
    return version;
}

/* Asks for that many bytes at the end of each page of a file yet to be written; -1 only asks how many. */
static int reserve_bytes(struct database *database, int bytes)
{
    if (database->connection)
        sqlite3_file_control(database->connection, "main", SQLITE_FCNTL_RESERVE_BYTES, &bytes);
    return bytes;
}

static bool is_flipped_version(struct database *database, int64_t version)
{
    return __builtin_popcount((uint32_t)version ^ SCHEMA_VERSION) == 1 &&
           checked_pages_had_version(database->connection, SCHEMA_VERSION);
}

/* An ordinary connection would make the log's files, so the first look is through one that makes nothing. It
 * takes no locks and may see a write half done, so it is believed only in what no write changes. Two fields
 * must agree that there are no checksums, so that one flipped bit cannot turn the checks off. Damage is left
 * for the checksums to find. */
static bool peek(const char *path, bool *has_checksums, GError **error)
{
    AUTO(database) database = connect_to(path, false, true, SQLITE_OPEN_READONLY);
    int64_t version = database_run(database, "PRAGMA user_version");
    if (!has_hearths_id(database))
        version = 0;
    struct stat status;
    bool is_new = stat(path, &status) == 0 && status.st_size == 0;
    *has_checksums = is_new || version > SCHEMA_UNCHECKED_VERSION || reserve_bytes(database, -1) > 0;
    if (version <= SCHEMA_VERSION || is_flipped_version(database, version))
        return true;
    check_version(database);
    return database_end(database, error);
}

static void create_tables(struct database *database)
{
    database_pragma(database, "page_size", DATABASE_PAGE_BYTES);
    if (database->has_checksums)
        reserve_bytes(database, PAGE_TRAILER_BYTES);
    execute(database, "PRAGMA auto_vacuum = INCREMENTAL; " USE_LOG);
    database_begin(database, DATABASE_WRITE);
    execute(database, schema_tables());
    database_pragma(database, "application_id", SCHEMA_APPLICATION_ID);
    database_pragma(database, "user_version",
                    database->has_checksums ? SCHEMA_VERSION : SCHEMA_UNCHECKED_VERSION);
    execute(database, "COMMIT");
    database_empty_log(database);
}

static bool has_bytes(const char *directory, const char *name)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);
    struct stat status;
    return stat(path, &status) == 0 && status.st_size > 0;
}

/* A copy on a medium that cannot be written has no room for the log's index, and no writer to guard against.
 */
static bool is_read_only_copy(const char *directory)
{
    return access(directory, W_OK) != 0 && !has_bytes(directory, DATABASE_FILE "-shm");
}

struct database *database_open(const char *directory, enum database_access access, GError **error)
{
    g_autofree char *path = g_build_filename(directory, DATABASE_FILE, NULL);
    bool has_checksums, reads = access == DATABASE_READ;
    if (!peek(path, &has_checksums, error))
        return NULL;
    bool is_immutable = reads && is_read_only_copy(directory);
    AUTO(database)
    database =
        connect_to(path, has_checksums, is_immutable, reads ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE);
    if (is_immutable && has_bytes(directory, DATABASE_FILE "-wal"))
        fail_with_cause(database, HEARTH_ERROR,
                        "its log has no index, and none can be made there; query a copy that you can write");
    /* SQLite opens for reading what it may not write. */
    if (!reads && database_ok(database) && sqlite3_db_readonly(database->connection, "main"))
        fail_with_cause(database, HEARTH_ERROR, "it is read-only");
    int64_t version = check_version(database);
    database_pragma(database, "cache_size", -CACHE_KIB);
    execute(database, "PRAGMA synchronous = FULL; PRAGMA secure_delete = OFF; PRAGMA temp_store = MEMORY");
    if (version == 0 && access == DATABASE_CREATE)
        create_tables(database);
    else if (version == 0)
        database_fail(database, "the store in %s has not been written yet", directory);
    else if (!reads)
        execute(database, USE_LOG);
    if (database_end(database, error))
        return g_steal_pointer(&database);
    database_keep_files(database);
    return NULL;
}

void database_keep_files(struct database *database)
{
    if (database->connection)
        sqlite3_db_config(database->connection, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
}

bool database_has_checksums(const struct database *database)
{
    return database->has_checksums;
}

bool database_copy(struct database *database, const char *path, GError **error)
{
    g_autofree char *uri = uri_of(path, true, false);
    reserve_bytes(database, PAGE_TRAILER_BYTES);
    sqlite3_stmt *vacuum = database_query(database, "VACUUM INTO ?");
    database_bind_text(vacuum, 1, uri);
    database_finish(database, vacuum);
    if (!database_end(database, error))
        return false;
    AUTO(database) copy = connect_to(path, true, false, SQLITE_OPEN_READWRITE);
    if (reserve_bytes(copy, -1) != PAGE_TRAILER_BYTES)
        database_fail(copy, "this SQLite leaves no room for checksums");
    database_pragma(copy, "user_version", SCHEMA_VERSION);
    execute(copy, USE_LOG);
    return database_end(copy, error);
}

bool database_read_mark(const struct database *database, struct database_mark *mark)
{
    g_autofree char *path = g_build_filename(database->directory, DATABASE_FILE, NULL);
    bool has_checksums;
    if (!peek(path, &has_checksums, NULL))
        return false;
    AUTO(database) file = connect_to(path, has_checksums, true, SQLITE_OPEN_READONLY);
    sqlite3_stmt *state = database_query(file, "SELECT last_window, last_start_ns FROM state");
    if (!database_step(file, state))
        return false;
    *mark = (struct database_mark){sqlite3_column_int64(state, 0), sqlite3_column_int64(state, 1)};
    return true;
}

static void run_check(struct database *database, const char *pragma)
{
    sqlite3_stmt *findings = database_query(database, pragma);
    if (!database_step(database, findings) || strcmp(database_text(findings, 0), "ok") == 0)
        return;
    if (checked_pages_read_failed(database->connection))
        fail_with_cause(database, HEARTH_ERROR, g_strerror(EIO));
    else
        fail_with_cause(database, STORE_DAMAGED, "it fails SQLite's integrity check");
}

/* Comparing the dictionary with its indexes would take many times as long, and no query uses those. */
bool database_verify(const char *directory, GError **error)
{
    AUTO(database) database = database_open(directory, DATABASE_READ, error);
    if (!database)
        return false;
    database_begin(database, DATABASE_READ);
    run_check(database, "PRAGMA quick_check(1)");
    run_check(database, "PRAGMA integrity_check(spans)");
    run_check(database, "PRAGMA integrity_check(blocks)");
    return database_end(database, error);
}

bool database_pages_match(struct database *database, int64_t *page, int count)
{
    sqlite3_file *file = NULL;
    sqlite3_int64 file_bytes = 0;
    sqlite3_file_control(database->connection, "main", SQLITE_FCNTL_FILE_POINTER, (void *)&file);
    if (!database->has_checksums || file->pMethods->xFileSize(file, &file_bytes) != SQLITE_OK)
        return true;
    int64_t pages = file_bytes / DATABASE_PAGE_BYTES;
    for (int64_t left = MIN(count, pages); left > 0; left--) {
        uint64_t bytes[DATABASE_PAGE_BYTES / sizeof(uint64_t)];
        *page %= pages;
        int64_t offset = (*page)++ * DATABASE_PAGE_BYTES;
        if (offset != LOCK_PAGE_OFFSET &&
            file->pMethods->xRead(file, bytes, sizeof(bytes), offset) == SQLITE_IOERR_DATA)
            return false;
    }
    return true;
}

void database_close(struct database *database)
{
    if (!database)
        return;
    g_hash_table_unref(database->statements);
    sqlite3_close(database->connection);
    g_clear_error(&database->failure);
    g_free(database->directory);
    g_free(database);
}

void database_begin(struct database *database, enum database_access access)
{
    database->found_bad_row = database->log_is_held = false;
    execute(database, access == DATABASE_READ ? "BEGIN" : "BEGIN IMMEDIATE");
}

/* The log is found by its name, so a reader whose file was replaced may have read another database's. */
static void check_still_in_place(struct database *database)
{
    int has_moved = false;
    if (sqlite3_db_readonly(database->connection, "main") == 1)
        sqlite3_file_control(database->connection, "main", SQLITE_FCNTL_HAS_MOVED, &has_moved);
    if (has_moved)
        fail_with_cause(database, HEARTH_ERROR, "it was replaced meanwhile; ask again");
}

static void rewind_statements(struct database *database)
{
    for (sqlite3_stmt *open = NULL; (open = sqlite3_next_stmt(database->connection, open));)
        sqlite3_reset(open);
}

bool database_end(struct database *database, GError **error)
{
    sqlite3 *connection = database->connection;
    if (connection) {
        check_still_in_place(database);
        rewind_statements(database);
        if (!sqlite3_get_autocommit(connection))
            execute(database, "COMMIT");
        if (!sqlite3_get_autocommit(connection))
            sqlite3_exec(connection, "ROLLBACK", NULL, NULL, NULL);
    }
    if (database_ok(database))
        return true;
    g_propagate_error(error, g_steal_pointer(&database->failure));
    return false;
}

sqlite3_stmt *database_prepare(struct database *database, const char *sql, const int64_t *numbers,
                               size_t count)
{
    if (!database_ok(database))
        return NULL;
    sqlite3_stmt *statement = g_hash_table_lookup(database->statements, sql);
    if (!statement) {
        int status = sqlite3_prepare_v2(database->connection, sql, -1, &statement, NULL);
        /* The SQL is sound, so the table is not what it should be. */
        if (status == SQLITE_ERROR)
            fail_with_cause(database, STORE_DAMAGED, sqlite3_errmsg(database->connection));
        if (!check(database, status))
            return NULL;
        g_hash_table_insert(database->statements, (void *)sql, statement);
    }
    sqlite3_reset(statement);
    for (size_t i = 0; i < count; i++)
        sqlite3_bind_int64(statement, (int)i + 1, numbers[i]);
    return statement;
}

void database_bind_text(sqlite3_stmt *statement, int parameter, const char *text)
{
    if (statement)
        sqlite3_bind_text(statement, parameter, text, -1, SQLITE_STATIC);
}

void database_bind_blob(sqlite3_stmt *statement, int parameter, const void *bytes, size_t size)
{
    if (statement)
        sqlite3_bind_blob64(statement, parameter, bytes, size, SQLITE_STATIC);
}

bool database_step(struct database *database, sqlite3_stmt *statement)
{
    if (!database_ok(database))
        return false;
    int status = sqlite3_step(statement);
    return check(database, status) && status == SQLITE_ROW;
}

int64_t database_finish(struct database *database, sqlite3_stmt *statement)
{
    int64_t number = database_step(database, statement) ? sqlite3_column_int64(statement, 0) : 0;
    sqlite3_reset(statement);
    return number;
}

int64_t database_last_id(const struct database *database)
{
    return sqlite3_last_insert_rowid(database->connection);
}

bool database_empty_log(struct database *database)
{
    if (!database_ok(database))
        return false;
    sqlite3_busy_timeout(database->connection, 0);
    int status =
        sqlite3_wal_checkpoint_v2(database->connection, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
    if (domain_of(status, 0) == STORE_DAMAGED)
        check(database, status);
    sqlite3_busy_timeout(database->connection, BUSY_TIMEOUT_MS);
    return status == SQLITE_OK;
}

void database_limit_size(struct database *database, int64_t max_bytes)
{
    database->max_bytes = max_bytes;
}

/* With all that the transaction has changed so far. */
static int64_t log_bytes(struct database *database)
{
    sqlite3_file *log = NULL;
    sqlite3_int64 bytes = 0;
    /* Unlike other calls, it leaves neither a message nor errno with the connection. */
    int status = database_ok(database) ? sqlite3_db_cacheflush(database->connection) : SQLITE_OK;
    int system_errno = (status & PRIMARY_STATUS_MASK) == SQLITE_IOERR ? errno : 0;
    if (status != SQLITE_OK)
        fail_with_cause(database, domain_of(status, system_errno),
                        system_errno ? g_strerror(system_errno) : sqlite3_errstr(status));
    sqlite3_file_control(database->connection, "main", SQLITE_FCNTL_JOURNAL_POINTER, (void *)&log);
    if (log && log->pMethods)
        log->pMethods->xFileSize(log, &bytes);
    return bytes;
}

/* What the limit leaves for the log. */
static int64_t log_room_bytes(struct database *database)
{
    return database->max_bytes - database_run(database, "PRAGMA page_count") * DATABASE_PAGE_BYTES -
           DATABASE_LOG_INDEX_BYTES - COMMIT_BYTES;
}

/* It does not help a file that is too large by itself, or while a reader keeps the log from being emptied. */
static bool divide_transaction(struct database *database, int64_t room_bytes)
{
    if (room_bytes <= 0 || database->log_is_held || !database_ok(database))
        return false;
    rewind_statements(database);
    execute(database, "COMMIT");
    database->log_is_held = !database_empty_log(database);
    execute(database, "BEGIN IMMEDIATE");
    return true;
}

bool database_ease_log(struct database *database)
{
    int64_t step_bytes = database->max_bytes / UNWEIGHED_SHARE_OF_LIMIT;
    if (!step_bytes || ++database->unweighed_rows * PAGES_PER_ROW * DATABASE_PAGE_BYTES < step_bytes)
        return false;
    database->unweighed_rows = 0;
    int64_t room_bytes = log_room_bytes(database);
    return log_bytes(database) + step_bytes > room_bytes && divide_transaction(database, room_bytes);
}

int64_t database_make_room(struct database *database)
{
    if (!database->max_bytes)
        return INT64_MAX;
    int64_t room_bytes = log_room_bytes(database), taken_bytes = log_bytes(database);
    if (taken_bytes > room_bytes / 4 && divide_transaction(database, room_bytes))
        return room_bytes;
    return database->log_is_held ? room_bytes : room_bytes - taken_bytes;
}

const char *database_text(sqlite3_stmt *statement, int column)
{
    const char *text = (const char *)sqlite3_column_text(statement, column);
    return text ? text : "";
}
