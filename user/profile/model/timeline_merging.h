/* Brings a timeline within its bounds. `lanes` has a GArray for each lane. So has `kept`, of
 * the windows that timeline_keep was given, or else NULL. Both return how many are left. */
#pragma once

#include "profile/model/timeline.h"

/* Long slices are kept before short ones. Lanes share the room evenly, and each keeps its longest, so that a
 * storm in one thread takes nothing from a quiet one. Among long slices a lane's stacks share it too, so that
 * a thread's one stall outlasts its many waits for work. Neighbours that are not kept become one slice. */
size_t merge_shortest_slices(GPtrArray *lanes, const GPtrArray *kept, size_t max_slices);

/* One of each run of ticks stays, and stands for them all. */
size_t merge_neighbouring_ticks(GPtrArray *lanes, const GPtrArray *kept, size_t max_ticks);
