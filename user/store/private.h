/* What the store's writer, its trimming and its cursors share. */
#pragma once

#include <stdatomic.h>

#include "store/dictionary.h"
#include "store/query.h"
#include "store/span.h"
#include "store/store.h"

struct store {
    char *directory;
    int directory_fd; /* holds the lock */
    struct store_limits limits;
    struct database *database;
    struct dictionary *dictionary;
    char *boot_id;

    bool has_garbage; /* windows were evicted since the dictionary was swept */
    int64_t next_sweep_age_ns;

    _Atomic int64_t newest_window;
    _Atomic int64_t oldest_window; /* that is not rolled up */
    GMutex cursors_lock;
    GPtrArray *cursors;
};

/* The last window that every open cursor has passed. */
int64_t cursors_passed(struct store *store);
void cursors_wake(struct store *store);
/* Brings what store_cursor_backlog reports up to date, after windows were deleted. */
void cursors_refresh(struct store *store);

/* The sum of the spans, whatever the query's range. Its memory limit fails the transaction. */
struct profile *store_load(struct database *database, const GArray *spans, const struct store_query *query);
