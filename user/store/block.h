/* A block: the samples of one event in one span of time, as sorted rows of small differences, compressed.
 * Because the rows are sorted, any number of blocks add up in one pass, in little more memory than they take.
 */
#pragma once

#include "profile/model/profile.h"

struct block_row {
    uint64_t labels; /* IDs in the store's dictionary */
    uint64_t stack;
    int64_t values[MEASURE_KINDS];
};

/* The order of a block's rows, for qsort. */
int block_row_compare(const void *a, const void *b);

struct block_writer {
    GString *bytes;
    int64_t period;
    struct block_row previous;
    int64_t totals[MEASURE_KINDS];
};

/* The event's name is kept beside the block, not in it. */
struct block_writer block_writer_start(const struct event *event);
void block_writer_add(struct block_writer *writer, const struct block_row *row);
/* Frees the writer's bytes; its totals stay. */
GBytes *block_writer_finish(struct block_writer *writer);

/* Decompresses only its start. */
bool block_is_weighted(const void *block, size_t size);

/* The sum of some blocks of one event. Add them all, then take the rows. */
struct block_sum;

/* It holds its blocks decompressed, and leaves out those that would take it past `max_bytes`. */
struct block_sum *block_sum_create(const char *event_name, size_t max_bytes);
void block_sum_destroy(struct block_sum *sum);
DEFINE_AUTO(block_sum, block_sum_destroy)

void block_sum_add(struct block_sum *sum, const void *block, size_t size);
/* With the losses of all the blocks. Where their periods differ, the latest holds and the event is weighted.
 */
const struct event *block_sum_event(const struct block_sum *sum);
bool block_sum_next(struct block_sum *sum, struct block_row *row);
/* Whether any block so far made no sense. The sum then lacks rows. */
bool block_sum_damaged(const struct block_sum *sum);
/* Whether a block was left out. */
bool block_sum_too_large(const struct block_sum *sum);
/* What it held once the blocks were added. */
size_t block_sum_memory_bytes(const struct block_sum *sum);
