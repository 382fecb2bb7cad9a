/* Finds the records that come last before a place in compiled code, and first after it, as the code runs.
 * Those beside it by address are mostly others: compilers move checks' failures and slow paths to the end.
 *
 * A check counts as a record, since the code for its failure has one, which describes the check's place. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    MAX_NEARBY_RECORDS = 32
};

struct places {
    size_t count;
    uint32_t at[MAX_NEARBY_RECORDS];
};

struct nearby_records {
    struct places before; /* one for each way to get there */
    struct places after;  /* for some of the ways to go on */
};

/* `code` is all of a method's, and `has_record` is as long. False if some way to the place passes no record,
 * or there are too many. */
bool nearby_records_find(const uint8_t *code, const bool *has_record, size_t size, size_t place,
                         struct nearby_records *nearby_records);
