/* The local store, for the one process that writes it: an SQLite database of windows, which is also the queue
 * of what is still to be pushed. store/query.h reads it, and docs/store.md describes the format. */
#pragma once

#include "profile/model/profile.h"
#include "store/errors.h"

struct store_limits {
    int64_t retention_ns; /* 0 in any of these means no limit */
    int64_t max_bytes;
    int64_t detail_ns; /* single windows older than this are rolled up */
};

struct store;

/* Creates the directory and the database if need be, for their owner only. Refuses a store that another
 * process is writing, and leaves one of a newer format untouched.
 *
 * This and every later call first see to it that there is a sound database at the path. One that was removed
 * or replaced is opened anew, and one that is damaged is set aside, each with a notice. Windows' numbers and
 * cursors go on from where they were. */
struct store *store_open(const char *directory, const struct store_limits *limits, GError **error);
/* Close the cursors first. */
void store_close(struct store *store);
DEFINE_AUTO(store, store_close)

/* Stores the profile as one window over its span, durably, or not at all. To keep within `max_bytes`, its
 * lightest labels and stacks may be merged. One thread appends and trims. */
bool store_append(struct store *store, const struct profile *window, GError **error);

/* Rolls up and evicts as the limits demand. Cheap when there is nothing to do: call it after each append. */
bool store_trim(struct store *store, GError **error);

/* The size of the store's files. Safe from any thread. */
int64_t store_size_bytes(const struct store *store);

/* Damaged stores that lie in the directory. */
struct store_set_aside {
    int64_t stores;
    int64_t bytes;
};

struct store_mishaps {
    int64_t removed, damaged; /* how often a new start was made for that cause, since store_open */
    struct store_set_aside set_aside;
};

/* Safe from any thread. */
struct store_mishaps store_mishaps(const struct store *store);

/* How many entries of windows, each a stack with its labels, were stored with STORE_OTHER since store_open.
 */
struct store_merges {
    int64_t labels, stacks;
};

/* Safe from any thread. */
struct store_merges store_merges(const struct store *store);

/* Has the next store_trim verify the whole file, unless that was done lately. Safe from any thread. */
void store_suspect_damage(struct store *store);

/* A destination's place in the queue. While it is open, the windows that it has not passed are not rolled up.
 * One thread uses a cursor, and it need not be the one that appends. */
struct store_cursor;

/* The name is stored, so it must hold no secret. A new name starts at the oldest window not yet rolled up.
 * Open every cursor before the first store_trim. */
struct store_cursor *store_cursor_open(struct store *store, const char *name, GError **error);
void store_cursor_close(struct store_cursor *cursor);
DEFINE_AUTO(store_cursor, store_cursor_close)

/* The oldest window not yet passed, or NULL in `*window` when there is none. The profile has one window, and
 * is the same, in the same order, each time it is read; it may have no samples. Numbers rise from 1 and are
 * never used twice. A window that is damaged is passed over and counted as evicted. */
bool store_cursor_read(struct store_cursor *cursor, struct profile **window, int64_t *number, GError **error);

/* The same for the window of this number, or NULL if it is gone or damaged. The cursor stays where it is. */
struct profile *store_cursor_read_ahead(struct store_cursor *cursor, int64_t number);
/* The number of the newest window. */
int64_t store_cursor_newest(const struct store_cursor *cursor);

/* Passes every window up to `number`. If that cannot be stored (a full disk), it fails but the cursor has
 * moved all the same, until the next start. */
bool store_cursor_advance(struct store_cursor *cursor, int64_t number, GError **error);

/* A descriptor to poll: readable when a window was appended since the last store_cursor_read began. */
int store_cursor_fd(const struct store_cursor *cursor);

struct store_backlog {
    int64_t unsent_windows;
    int64_t evicted_windows; /* removed before they were passed, in the life of the store */
};

/* Safe from any thread, and never waits for the disk. */
struct store_backlog store_cursor_backlog(struct store_cursor *cursor);
