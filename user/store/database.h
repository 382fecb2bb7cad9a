/* One connection to a store's SQLite database, for one thread at a time. Work happens in transactions whose
 * first failure sticks: later steps do nothing and give no rows, and database_end reports it. */
#pragma once

#include <sqlite3.h>
#include <stdint.h>

#include "base/cleanup.h"
#include "store/checked_pages.h"
#include "store/errors.h"

#define DATABASE_FILE "hearth.db"

enum database_access {
    DATABASE_READ,
    DATABASE_WRITE,
    DATABASE_CREATE, /* write, and first make the tables if there are none */
};

enum {
    DATABASE_LARGEST_ROW_BYTES = 256 << 20,
    DATABASE_LOG_INDEX_BYTES = 32768,
};

struct database;

struct database *database_open(const char *directory, enum database_access access, GError **error);
void database_close(struct database *database);
DEFINE_AUTO(database, database_close)
/* Closing it then leaves the files as they are, and does not move the log into the database. */
void database_keep_files(struct database *database);

/* False in format version 1. */
bool database_has_checksums(const struct database *database);
/* Writes the same rows in the present format, to an empty file. */
bool database_copy(struct database *database, const char *path, GError **error);

/* Tells one state of one store from every other. */
struct database_mark {
    int64_t last_window, last_start_unix_ns;
};
/* That of the file alone, as it is without its log. */
bool database_read_mark(const struct database *database, struct database_mark *mark);

/* Reads every page that is in use, through a connection that has cached none. */
bool database_verify(const char *directory, GError **error);
/* Whether `count` pages of the file match their checksums, from `*page` on, which it moves on. One that does
 * not may be free or out of date, so only database_verify tells whether the store is damaged. */
bool database_pages_match(struct database *database, int64_t *page, int count);

/* A transaction that only reads sees one state throughout, and holds up no writer. */
void database_begin(struct database *database, enum database_access access);
/* Commits, or after a failure rolls back and reports it. */
bool database_end(struct database *database, GError **error);

bool database_ok(const struct database *database);
void database_fail(struct database *database, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Fails the transaction with a usage error: too much was asked of it. */
void database_refuse(struct database *database, const char *message);
/* Fails the transaction because `what`, as read, makes no sense. */
void database_damaged(struct database *database, const char *what);
/* Whether that is how the last transaction failed. The rest of the file may then be sound. */
bool database_found_bad_row(const struct database *database);

/* The statement for `sql`, which must be a literal, rewound and with these as its first parameters. */
sqlite3_stmt *database_prepare(struct database *database, const char *sql, const int64_t *numbers,
                               size_t count);
#define DATABASE_NUMBERS(...) ((const int64_t[]){0, ##__VA_ARGS__})
#define database_query(database, sql, ...)                                                                   \
    database_prepare(database, sql, DATABASE_NUMBERS(__VA_ARGS__) + 1,                                       \
                     G_N_ELEMENTS(DATABASE_NUMBERS(__VA_ARGS__)) - 1)

/* The bytes must stay as they are while the statement runs. */
void database_bind_text(sqlite3_stmt *statement, int parameter, const char *text);
void database_bind_blob(sqlite3_stmt *statement, int parameter, const void *bytes, size_t size);

/* True when there is another row. */
bool database_step(struct database *database, sqlite3_stmt *statement);
/* Runs the statement and gives the first column of its first row, or 0. */
int64_t database_finish(struct database *database, sqlite3_stmt *statement);
#define database_run(database, ...) database_finish(database, database_query(database, __VA_ARGS__))
int64_t database_last_id(const struct database *database);

/* For a pragma that takes a number, which SQL cannot bind. */
void database_pragma(struct database *database, const char *name, int64_t value);

/* Moves the write-ahead log into the database and empties it, unless a reader needs it or a write
 * fails. Damage on the way is a failure for database_end to report. */
bool database_empty_log(struct database *database);

/* The size that the next two keep the files within; 0 for none. */
void database_limit_size(struct database *database, int64_t max_bytes);
/* Call it after each changed row, where a long transaction may be divided. If the log nears the limit, it
 * commits, empties the log and begins again. Then it is true, and every statement has been rewound. */
bool database_ease_log(struct database *database);
/* The same before a larger step. Returns how many bytes that may add. */
int64_t database_make_room(struct database *database);

/* Never NULL. Valid until the next step. */
const char *database_text(sqlite3_stmt *statement, int column);
