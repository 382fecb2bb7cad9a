#include "runtime/hotspot/memory/heap_floor.h"

#include <glib.h>

enum {
    /* A collector that is never seen between cycles is taken at its lowest. */
    MOST_BUSY_LOOKS = 10,
};

static int64_t least_known(int64_t known, int64_t bytes)
{
    return known ? MIN(known, bytes) : bytes;
}

void heap_floor_note(struct heap_floor *floor, const struct counters *now)
{
    int64_t collections = 0;
    bool is_busy = now->cause[0];
    for (const struct collector_counts *each = now->collectors; each < now->collectors + JVM_COLLECTORS;
         each++) {
        /* Its figure follows the clock, and not its collections. */
        if (each->habit == COLLECTOR_MIXES)
            return;
        collections += each->count;
        is_busy |= each->is_running;
    }
    if (!now->has_heap || collections == floor->collections)
        return;
    floor->busy_bytes = is_busy ? least_known(floor->busy_bytes, now->heap_bytes) : now->heap_bytes;
    if (is_busy && ++floor->busy_looks < MOST_BUSY_LOOKS)
        return;
    *floor = (struct heap_floor){collections, floor->busy_bytes,
                                 .window_bytes = least_known(floor->window_bytes, floor->busy_bytes)};
}

void heap_floor_read(struct heap_floor *floor, const struct reading_request *request)
{
    int64_t bytes = floor->window_bytes ? floor->window_bytes : floor->latest_bytes;
    floor->window_bytes = 0;
    if (bytes)
        request->take(&(struct reading){EVENT_HEAP,
                                        reading_marker_stack(request->profile, "[Java heap]", NULL, NULL),
                                        .values[MEASURE_BYTES] = bytes},
                      request->data);
}
