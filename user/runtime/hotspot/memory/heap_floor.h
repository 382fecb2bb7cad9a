/* `heap`: the least that a JVM's collections left in use, in each window. */
#pragma once

#include "runtime/hotspot/memory/counters.h"
#include "runtime/reading.h"

/* Zero to begin with. Sizes are 0 until they are known. */
struct heap_floor {
    int64_t collections; /* by the time of `latest_bytes` */
    int64_t latest_bytes;
    int64_t window_bytes;
    unsigned busy_looks; /* in a row, at which a concurrent cycle was under way */
    int64_t busy_bytes;  /* the least at those */
};

void heap_floor_note(struct heap_floor *floor, const struct counters *now);
/* Ends a window. One with no collection has the figure of the last before it. */
void heap_floor_read(struct heap_floor *floor, const struct reading_request *request);
