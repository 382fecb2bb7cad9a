/* The profile of one stretch of a timeline. */
#pragma once

#include "profile/model/timeline.h"

/* Where the time of these lanes went in the stretch, as the events cpu, offcpu and runq, and so as wall. With
 * `lanes` NULL it is of all threads. The result has the stretch as its one window, and no timeline.
 *
 * The times are those of the slices. A lane's running time is shared among its ticks in the stretch, or else
 * is MARKER_NOT_SAMPLED. The waits of merged slices are MARKER_MERGED, and lost time is offcpu's MARKER_LOST.
 */
struct profile *timeline_stretch(const struct profile *profile, struct window stretch, const lane_id *lanes,
                                 size_t lane_count);

/* The lane of that thread that has slices in the stretch. False if there is none, or no timeline. */
bool timeline_find_thread(const struct profile *profile, int64_t tid, struct window stretch, lane_id *lane);
