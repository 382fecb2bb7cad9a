/* What a thread did during a hold, from the history that the programs keep of it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "include/lock_records.h"

/* Parts of the time. They add up to one, or are all zero if nothing is known. */
struct activity_shares {
    float of[ACTIVITIES];
    float asleep_before; /* sleep in which it cannot have had the lock yet */
};

/* `end_ns` is the moment at which the history was copied. Where it does not reach back to `start_ns`, the
 * part that it covers stands for the whole. With `was_free`, another thread released the lock at `start_ns`,
 * so one that was asleep by then cannot have taken it before it woke. */
struct activity_shares activity_between(const struct activity_history *history, uint64_t start_ns,
                                        uint64_t end_ns, bool was_free);
