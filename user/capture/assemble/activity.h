/* What a thread did during a hold, from the history that the programs keep of it. */
#pragma once

#include <stdint.h>

#include "include/lock_records.h"

/* Each activity's part of the time. They add up to one, or are all zero if nothing is known. */
struct activity_shares {
    float of[ACTIVITIES];
};

/* `end_ns` is the moment at which the history was copied. Where it does not reach back to `start_ns`, the
 * part that it covers stands for the whole. */
struct activity_shares activity_between(const struct activity_history *history, uint64_t start_ns,
                                        uint64_t end_ns);
