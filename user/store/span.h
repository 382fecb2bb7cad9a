/* Spans: runs of consecutive windows, with a block for each event. A span of level 0 is one window. One of a
 * higher level is the sum of the windows of five minutes, an hour or a day, made when that time is over, so
 * that a long query reads few blocks. Spans nest by window numbers, which no clock can upset. A leaf has no
 * spans left inside it: a window, or a sum that has been rolled up. */
#pragma once

#include "store/block.h"
#include "store/database.h"

enum span_level {
    SPAN_WINDOW,
    SPAN_MINUTES,
    SPAN_HOUR,
    SPAN_DAY,
    SPAN_LEVELS,
};

struct span {
    int64_t id;
    int64_t first_window;
    int64_t last_window;
    int64_t level;
    bool leaf;
    int64_t start_unix_ns;
    int64_t end_unix_ns;
    int64_t age_clock_ns; /* when its last window was stored, on a clock that does not step */
    int64_t facts;        /* a label set */
};

#define SPAN_COLUMNS "id, first_window, last_window, level, leaf, start_ns, end_ns, age_clock_ns, facts"
#define SPAN_ORDER " ORDER BY first_window, level DESC"

/* The next row of a statement that selects SPAN_COLUMNS. */
bool span_step(struct database *database, sqlite3_stmt *statement, struct span *span);
/* Its first row. */
bool span_first(struct database *database, sqlite3_stmt *statement, struct span *span);

/* Sets the span's ID. */
void span_insert(struct database *database, struct span *span);
/* With its blocks. */
void span_delete(struct database *database, const struct span *span);
/* Finishes the writer, and takes the block's size from `*room_bytes`. False if it does not fit. */
bool span_insert_block(struct database *database, const struct span *span, const char *event,
                       int64_t recorded_ns, struct block_writer *writer, int64_t *room_bytes);

/* The fewest spans that hold each window after `window` once. */
GArray *spans_after(struct database *database, int64_t window);

/* The fewest spans that hold, once each, the leaves whose middle lies in [from, to); failing that, the leaf
 * that the whole range lies in. Only leaves may be longer than `longest_ns`. */
GArray *spans_between(struct database *database, int64_t from_unix_ns, int64_t to_unix_ns,
                      int64_t longest_ns);

/* From the earliest start to the latest end of at least one span. */
struct window spans_extent(const GArray *spans);

/* The names of the events that the spans hold, sorted. */
GPtrArray *spans_events(struct database *database, const GArray *spans);

/* For how long the event was being recorded: the length of the windows that have it. */
int64_t spans_recorded_ns(struct database *database, const GArray *spans, const char *event);

/* NULL when none of the spans has the event, or after a failure. With a limit, ask block_sum_too_large first.
 * Finish with spans_check_sum. */
struct block_sum *spans_sum(struct database *database, const struct span *spans, size_t count,
                            const char *event, size_t max_bytes);
void spans_check_sum(struct database *database, const struct block_sum *sum);

/* Makes the sums of the five minutes, hour and day that end between two windows that start at these times.
 * One whose parts are too large to add up, or that does not fit in `room_bytes`, is left out, with a notice.
 */
void spans_close_periods(struct database *database, int64_t last_start_unix_ns, int64_t next_start_unix_ns,
                         int64_t room_bytes);
