#include "store/schema.h"

#define DICTIONARY(name)                                                                                     \
    "CREATE TABLE " name " (id INTEGER PRIMARY KEY, hash INTEGER NOT NULL, data BLOB NOT NULL);"             \
    "CREATE INDEX " name "_by_hash ON " name " (hash);"

/* clang-format off */
static const char tables[] =
    "CREATE TABLE state (last_window INTEGER NOT NULL,"
    " last_start_ns INTEGER NOT NULL, last_end_ns INTEGER NOT NULL, age_clock_ns INTEGER NOT NULL,"
    " boot_id TEXT NOT NULL, boot_ns INTEGER NOT NULL);"
    "INSERT INTO state VALUES (0, 0, 0, 0, '', 0);"
    "CREATE TABLE levels (level INTEGER PRIMARY KEY, summed_through INTEGER NOT NULL);"
    "CREATE TABLE cursors (name TEXT PRIMARY KEY, passed INTEGER NOT NULL, evicted INTEGER NOT NULL)"
    " WITHOUT ROWID;"
    "CREATE TABLE spans (id INTEGER PRIMARY KEY, first_window INTEGER NOT NULL,"
    " last_window INTEGER NOT NULL, level INTEGER NOT NULL, leaf INTEGER NOT NULL, start_ns INTEGER NOT NULL,"
    " end_ns INTEGER NOT NULL, age_clock_ns INTEGER NOT NULL, facts INTEGER NOT NULL);"
    "CREATE UNIQUE INDEX spans_in_order ON spans (first_window, level DESC);"
    "CREATE INDEX spans_by_level ON spans (level, leaf, first_window);"
    "CREATE TABLE blocks (span INTEGER NOT NULL, event TEXT NOT NULL, recorded_ns INTEGER NOT NULL,"
    " total_count INTEGER NOT NULL, total_time INTEGER NOT NULL, total_bytes INTEGER NOT NULL,"
    " data BLOB NOT NULL, PRIMARY KEY (span, event));"
    DICTIONARY("strings")
    DICTIONARY("frames")
    DICTIONARY("stacks")
    DICTIONARY("label_sets");
/* clang-format on */

const char *schema_tables(void)
{
    return tables;
}
