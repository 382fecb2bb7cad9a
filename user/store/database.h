/* One connection to a store's SQLite database, for one thread at a time. Work happens in transactions whose
 * first failure sticks: later steps do nothing and give no rows, and database_end reports it. */
#pragma once

#include <sqlite3.h>
#include <stdint.h>

#include "base/cleanup.h"
#include "base/error.h"

#define DATABASE_FILE "hearth.db"
#define DATABASE_PAGE_BYTES 4096

enum database_access {
    DATABASE_READ,
    DATABASE_WRITE,
    DATABASE_CREATE, /* write, and first make the tables or bring them up to date */
};

enum {
    DATABASE_LARGEST_ROW_BYTES = 256 << 20
};

struct database;

struct database *database_open(const char *directory, enum database_access access, GError **error);
void database_close(struct database *database);
DEFINE_AUTO(database, database_close)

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
bool database_found_damage(const struct database *database);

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

/* Moves the write-ahead log into the database and empties it, unless a reader needs it. */
void database_empty_log(struct database *database);

/* Never NULL. Valid until the next step. */
const char *database_text(sqlite3_stmt *statement, int column);
