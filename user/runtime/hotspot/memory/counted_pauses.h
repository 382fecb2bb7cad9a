/* `pause` from a JVM's counters. They have exact sums, the count and time of each collector, and the cause
 * and length of the latest collection only. */
#pragma once

#include "runtime/hotspot/memory/counters.h"
#include "runtime/reading.h"

/* Zero for a JVM of which all is wanted. */
struct counted_pauses {
    struct counters given; /* as far as they have been made into readings */
    int64_t begun;         /* the count of safepoints at the last look */
    bool has_waited;
};

/* Leaves out what has been counted so far. */
void counted_pauses_skip(struct counted_pauses *pauses, const struct counters *now);
void counted_pauses_read(struct counted_pauses *pauses, const struct counters *now,
                         const struct reading_request *request);
