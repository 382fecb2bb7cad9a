/* What the parts of the store's writer share. */
#pragma once

#include <stdatomic.h>

#include "store/dictionary.h"
#include "store/files.h"
#include "store/label_fitting.h"
#include "store/query.h"
#include "store/span.h"
#include "store/store.h"

/* The search for damage in pages that no work reads. */
struct patrol {
    int64_t next_page;
    int64_t next_verification_ns; /* the earliest, on the monotonic clock */
    atomic_bool suspects_damage;
};

struct store {
    struct store_limits limits;
    char *boot_id;

    GMutex work_lock; /* for all down to the patrol */
    struct files files;
    struct database *database; /* NULL while there is none that can be used */
    struct database_mark mark; /* of its file, when that was last written */
    struct dictionary *dictionary;
    struct database *predecessor; /* one that has left the path, until the next has taken over from it */
    char *damage;                 /* what was found, until the database is set aside */
    bool has_garbage;             /* windows were evicted since the dictionary was swept */
    int64_t next_sweep_age_ns;
    struct label_ration label_ration;
    struct patrol patrol;

    _Atomic int64_t removals, damages;
    _Atomic int64_t merged_labels, merged_stacks;
    _Atomic int64_t newest_window;
    _Atomic int64_t oldest_window; /* that is not rolled up */
    GMutex cursors_lock;
    GPtrArray *cursors;
};

/* Runs `work` under the lock, with a sound database at the path. After damage it is run again. */
typedef bool store_work_function(struct store *store, void *data, GError **error);
bool store_work(struct store *store, store_work_function *work, void *data, GError **error);

/* The size at which the log is moved into the database. */
int64_t store_log_bytes(const struct store *store);

/* The database at the path, in the present format if there is room to convert it. */
struct database *migration_open(struct files *files, GError **error);

/* Continues the windows' numbers and the cursors of the database before this one, and copies the windows that
 * are still to be sent. What `predecessor`, which may be NULL, does not give up is taken from memory or
 * counted as evicted. It can be repeated after a failure or a crash. */
bool handover(struct store *store, struct database *predecessor, GError **error);

/* Looks at the next few pages. Damage is noted in the store, and is a failure. */
bool patrol_step(struct store *store, GError **error);

/* A block for each event, to be finished, in an array for g_free. The dictionary must be using the window. */
struct block_writer *window_fit(struct store *store, const struct profile *window,
                                struct store_merges *merges);

/* Under the next number, or `number` if that is higher. */
bool append_numbered(struct store *store, const struct profile *window, int64_t number, GError **error);

struct cursor_position {
    int64_t passed_window;
    int64_t evicted_windows;
};

/* Puts those of the open cursors in a table from names to positions, both of which it frees. */
void cursors_list(struct store *store, GHashTable *positions);
/* The last window that every open cursor has passed. */
int64_t cursors_passed(struct store *store);
void cursors_wake(struct store *store);
/* Brings what store_cursor_backlog reports up to date, after windows were deleted. */
void cursors_refresh(struct store *store);

/* The sum of the spans, whatever the query's range. Its memory limit fails the transaction. */
struct profile *store_load(struct database *database, const GArray *spans, const struct store_query *query);
/* All of one span. */
struct profile *store_load_span(struct database *database, const struct span *span);
