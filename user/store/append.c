/* Stores a window, with the sums that are due before it. */
#include "store/private.h"

#include <string.h>

#include "base/clock.h"
#include "base/notice.h"

/* Numbers the window, unless it has a number, and dates it on the age clock, by which windows expire. That
 * clock follows the time since boot, and asks the calendar only how long the machine was down, so setting the
 * date expires nothing.
 */
static void place_window(struct store *store, struct span *span, int64_t *last_start_unix_ns)
{
    struct database *database = store->database;
    sqlite3_stmt *state = database_query(
        database,
        "SELECT last_window, last_start_ns, last_end_ns, age_clock_ns, boot_id, boot_ns FROM state");
    if (!database_step(database, state)) {
        database_damaged(database, "its state");
        return;
    }
    int64_t boot_ns = clock_read_ns(CLOCK_BOOTTIME);
    int64_t elapsed_ns = strcmp(database_text(state, 4), store->boot_id) == 0
                             ? boot_ns - MAX(sqlite3_column_int64(state, 5), 0)
                             : span->end_unix_ns - MAX(sqlite3_column_int64(state, 2), 0);
    span->first_window = MAX(span->first_window, add_saturating(sqlite3_column_int64(state, 0), 1));
    span->last_window = span->first_window;
    span->age_clock_ns = add_saturating(sqlite3_column_int64(state, 3),
                                        MAX(elapsed_ns, span->end_unix_ns - span->start_unix_ns));
    *last_start_unix_ns = sqlite3_column_int64(state, 1);
    sqlite3_reset(state);
    sqlite3_stmt *update = database_query(
        database,
        "UPDATE state SET last_window = ?, last_start_ns = ?, last_end_ns = ?, age_clock_ns = ?,"
        " boot_ns = ?, boot_id = ?",
        span->last_window, span->start_unix_ns, span->end_unix_ns, span->age_clock_ns, boot_ns);
    database_bind_text(update, 6, store->boot_id);
    database_finish(database, update);
}

/* Sums and the window's blocks are one transaction, which takes its size twice: in the log, then in the file.
 */
static int64_t room_for_sums(struct store *store, const struct block_writer *blocks, size_t count)
{
    int64_t room_bytes = database_make_room(store->database) / 2;
    for (size_t i = 0; i < count; i++)
        room_bytes -= (int64_t)blocks[i].bytes->len;
    return room_bytes;
}

static uint64_t add_facts(struct store *store, const struct profile *window)
{
    size_t count;
    const struct label *facts = profile_labels(window, profile_facts(window), &count);
    return dictionary_add_labels(store->dictionary, facts, count, &(int64_t){INT64_MAX});
}

static void note_merges(struct store *store, struct store_merges merges)
{
    if (merges.labels && !store->merged_labels)
        notice("there are more new threads or processes than --max-size has room for; the least busy are "
               "stored as " STORE_OTHER);
    if (merges.stacks && !store->merged_stacks)
        notice(
            "a window has more stacks than --max-size has room for; the lightest are stored as " STORE_OTHER);
    store->merged_labels += merges.labels;
    store->merged_stacks += merges.stacks;
}

struct store_merges store_merges(const struct store *store)
{
    return (struct store_merges){store->merged_labels, store->merged_stacks};
}

/* The dictionary comes first, since its new entries may be committed before the rest. */
static bool append(struct store *store, const struct profile *window, int64_t number, bool with_sums,
                   GError **error)
{
    struct database *database = store->database;
    struct window time = profile_time_range(window);
    struct span span = {.first_window = number, .leaf = true, .start_unix_ns = MAX(time.start_unix_ns, 0)};
    span.end_unix_ns = add_saturating(span.start_unix_ns, MAX(time.duration_ns, 0));
    int64_t last_start_unix_ns = 0;
    struct store_merges merges;
    database_begin(database, DATABASE_WRITE);
    dictionary_use_profile(store->dictionary, window);
    span.facts = (int64_t)add_facts(store, window);
    g_autofree struct block_writer *blocks = window_fit(store, window, &merges);
    int64_t room_bytes = room_for_sums(store, blocks, profile_event_count(window));
    place_window(store, &span, &last_start_unix_ns);
    if (with_sums)
        spans_close_periods(database, last_start_unix_ns, span.start_unix_ns, room_bytes);
    else
        database_run(database, "REPLACE INTO levels VALUES (?2, ?1), (?3, ?1), (?4, ?1)",
                     span.first_window - 1, SPAN_MINUTES, SPAN_HOUR, SPAN_DAY);
    span_insert(database, &span);
    for (event_id event = 0; event < profile_event_count(window); event++)
        span_insert_block(database, &span, profile_event(window, event)->name,
                          span.end_unix_ns - span.start_unix_ns, &blocks[event], &(int64_t){INT64_MAX});
    if (!database_end(database, error)) {
        dictionary_forget(store->dictionary);
        store->has_garbage = true;
        return false;
    }
    note_merges(store, merges);
    store->newest_window = MAX(store->newest_window, span.last_window);
    cursors_wake(store);
    return true;
}

bool append_numbered(struct store *store, const struct profile *window, int64_t number, GError **error)
{
    g_autoptr(GError) cause = NULL;
    if (append(store, window, number, true, &cause))
        return true;
    if (!database_found_bad_row(store->database)) {
        /* On a full disk, the log's space may be what is missing. */
        bool emptied = cause->domain == STORE_OBSTRUCTED && database_empty_log(store->database);
        database_end(store->database, NULL);
        if (emptied)
            return append(store, window, number, true, error);
        g_propagate_error(error, g_steal_pointer(&cause));
        return false;
    }
    /* A damaged block cannot be added up, but must not keep every later window out. */
    if (!append(store, window, number, false, error))
        return false;
    notice("%s; the windows around it stay as they are until they expire", cause->message);
    return true;
}

static bool append_next(struct store *store, void *window, GError **error)
{
    return append_numbered(store, window, 0, error);
}

bool store_append(struct store *store, const struct profile *window, GError **error)
{
    return store_work(store, append_next, (void *)window, error);
}
