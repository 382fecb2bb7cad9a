#include "store/database.h"

#include <inttypes.h>
#include <string.h>

#include "store/schema.h"

enum {
    BUSY_TIMEOUT_MS = 30000,
    CACHE_KIB = 1024,
};

struct database {
    sqlite3 *connection;
    char *directory;
    GHashTable *statements; /* by the address of their text */
    GError *failure;
    bool damaged;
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

void database_damaged(struct database *database, const char *what)
{
    database->damaged |= database_ok(database);
    database_fail(database, "the store in %s is damaged: %s cannot be read", database->directory, what);
}

bool database_found_damage(const struct database *database)
{
    return database->damaged;
}

static bool check(struct database *database, int status)
{
    if (status == SQLITE_OK || status == SQLITE_ROW || status == SQLITE_DONE)
        return true;
    int cause =
        status == SQLITE_IOERR || status == SQLITE_CANTOPEN ? sqlite3_system_errno(database->connection) : 0;
    database->damaged |= status == SQLITE_CORRUPT;
    database_fail(database, "cannot use the store in %s: %s", database->directory,
                  cause ? g_strerror(cause) : sqlite3_errmsg(database->connection));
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

static struct database *connect_to(const char *directory, const char *options, int flags)
{
    struct database *database = g_new0(struct database, 1);
    database->directory = g_strdup(directory);
    database->statements = g_hash_table_new_full(NULL, NULL, NULL, finalize);
    g_autofree char *absolute = g_canonicalize_filename(directory, NULL);
    g_autofree char *escaped = g_uri_escape_string(absolute, "/", FALSE);
    g_autofree char *uri = g_strdup_printf("file://%s/" DATABASE_FILE "?%s", escaped, options);
    flags |= SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX;
    if (!check(database, sqlite3_open_v2(uri, &database->connection, flags, NULL)))
        return database;
    sqlite3_busy_timeout(database->connection, BUSY_TIMEOUT_MS);
    sqlite3_limit(database->connection, SQLITE_LIMIT_LENGTH, DATABASE_LARGEST_ROW_BYTES);
    /* A store may have been copied from anywhere, and hearth's own have neither views nor triggers. */
    sqlite3_db_config(database->connection, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
    sqlite3_db_config(database->connection, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
    sqlite3_db_config(database->connection, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    return database;
}

/* The format's version, 0 for an empty database. Fails on a newer one, and on another program's database. */
static int64_t check_version(struct database *database)
{
    int64_t version = database_run(database, "PRAGMA user_version");
    if (version > SCHEMA_VERSION)
        database_fail(database,
                      "the store in %s has format version %" PRId64
                      ", newer than this hearth's %d; upgrade hearth or name another store",
                      database->directory, version, SCHEMA_VERSION);
    else if (version > 0 ? database_run(database, "PRAGMA application_id") != SCHEMA_APPLICATION_ID
                         : version < 0 || database_run(database, "SELECT count(*) FROM sqlite_master") > 0)
        database_fail(database, "%s/" DATABASE_FILE " is not a hearth store", database->directory);
    return version;
}

/* An ordinary connection would make the log's files, so the first look is through one that makes nothing. It
 * takes no locks and may see a write half done, so only a newer version is believed. */
static bool refuse_newer(const char *directory, GError **error)
{
    AUTO(database) peek = connect_to(directory, "immutable=1", SQLITE_OPEN_READONLY);
    return check_version(peek) <= SCHEMA_VERSION || database_end(peek, error);
}

static void migrate(struct database *database, int64_t version)
{
    if (version == 0) {
        database_pragma(database, "page_size", DATABASE_PAGE_BYTES);
        execute(database, "PRAGMA auto_vacuum = INCREMENTAL");
    }
    /* Only with the log is a commit one flush, and do readers never wait. */
    execute(database, "PRAGMA journal_mode = WAL");
    if (version == SCHEMA_VERSION)
        return;
    database_begin(database, DATABASE_WRITE);
    for (; version < SCHEMA_VERSION && database_ok(database); version++)
        execute(database, schema_migration(version));
    database_pragma(database, "application_id", SCHEMA_APPLICATION_ID);
    database_pragma(database, "user_version", SCHEMA_VERSION);
    execute(database, "COMMIT");
    database_empty_log(database);
}

/* A copy on a medium that cannot be written has no room for the log's index, and no writer to guard against.
 */
static const char *reading_options(const char *directory)
{
    g_autofree char *log = g_build_filename(directory, DATABASE_FILE "-wal", NULL);
    return access(directory, W_OK) != 0 && access(log, F_OK) != 0 ? "immutable=1" : "";
}

static struct database *open_for(const char *directory, enum database_access access)
{
    if (access == DATABASE_READ)
        return connect_to(directory, reading_options(directory), SQLITE_OPEN_READONLY);
    return connect_to(directory, "", SQLITE_OPEN_READWRITE);
}

struct database *database_open(const char *directory, enum database_access access, GError **error)
{
    if (!refuse_newer(directory, error))
        return NULL;
    AUTO(database) database = open_for(directory, access);
    int64_t version = check_version(database);
    database_pragma(database, "cache_size", -CACHE_KIB);
    execute(database, "PRAGMA synchronous = FULL; PRAGMA secure_delete = OFF; PRAGMA temp_store = MEMORY");
    if (access == DATABASE_CREATE)
        migrate(database, version);
    else if (version == 0)
        database_fail(database, "the store in %s has not been written yet", directory);
    return database_end(database, error) ? g_steal_pointer(&database) : NULL;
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
    database->damaged = false;
    execute(database, access == DATABASE_READ ? "BEGIN" : "BEGIN IMMEDIATE");
}

bool database_end(struct database *database, GError **error)
{
    sqlite3 *connection = database->connection;
    if (connection) {
        for (sqlite3_stmt *open = NULL; (open = sqlite3_next_stmt(connection, open));)
            sqlite3_reset(open);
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
        if (!check(database, sqlite3_prepare_v2(database->connection, sql, -1, &statement, NULL)))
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

void database_empty_log(struct database *database)
{
    if (!database_ok(database))
        return;
    sqlite3_busy_timeout(database->connection, 0);
    sqlite3_wal_checkpoint_v2(database->connection, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
    sqlite3_busy_timeout(database->connection, BUSY_TIMEOUT_MS);
}

const char *database_text(sqlite3_stmt *statement, int column)
{
    const char *text = (const char *)sqlite3_column_text(statement, column);
    return text ? text : "";
}
