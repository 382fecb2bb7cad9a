/* An SQLite VFS that puts a checksum in the last bytes of each page as it is written, in the database and in
 * its log, and verifies it at each read. A page that does not match fails with SQLITE_IOERR_DATA. The URI
 * parameter checksums=0 turns both off. */
#pragma once

#include <sqlite3.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    DATABASE_PAGE_BYTES = 4096,
    /* What SQLite must be told to leave free in each page. */
    PAGE_TRAILER_BYTES = 16,
};

/* The name to open a database with. */
const char *checked_pages_vfs(void);

/* Whether the system has failed a read of this connection's. SQLite's own checks report that as damage. */
bool checked_pages_read_failed(sqlite3 *connection);

/* Whether the file's first page matches its checksum with that number as its user_version. */
bool checked_pages_had_version(sqlite3 *connection, uint32_t version);
