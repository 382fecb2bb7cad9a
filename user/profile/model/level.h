/* Levels (EVENT_IS_LEVEL): each window has all that there was at its end, so windows are not added up.
 *
 * A profile's level is that of its last window. A merged profile may hold several runs of windows, and then
 * the last of each counts, unless another run began after it. */
#pragma once

#include "profile/model/profile.h"

#define NO_WINDOW UINT32_MAX

/* By window: the one that begins as it ends, or NO_WINDOW. For g_free. */
window_id *level_successors(const struct profile *profile);
/* By window, with one entry for a profile that has none: whether the event's samples there count towards its
 * total. For g_free. */
bool *level_counted_windows(const struct profile *profile, event_id event);

/* For a source that states a level only now and then: repeats the latest in the profile's last window. */
void level_hold_to_end(struct profile *profile, event_id event);

/* A level times the seconds that it lasted can be added up, which is how it is stored. The way back gives the
 * mean. */
void level_to_stored(int64_t values[MEASURE_KINDS], int64_t duration_ns);
void level_from_stored(int64_t values[MEASURE_KINDS], int64_t duration_ns);
