/* Records a circuit for only a part of the time, and scales what it counted. A window is cut into rounds, and
 * a round into equal parts, of which one is chosen at random. For the recording thread. */
#pragma once

#include "capture/switchboard.h"
#include "profile/model/profile.h"

struct time_slices;

struct time_slices *time_slices_create(struct switchboard *switchboard);
void time_slices_destroy(struct time_slices *slices);

/* Call between two windows. 1 records all the time. */
void time_slices_set_parts(struct time_slices *slices, size_t circuit, unsigned parts);
unsigned time_slices_parts(const struct time_slices *slices, size_t circuit);

/* All times are on the monotonic clock. */
void time_slices_begin_window(struct time_slices *slices, int64_t start_ns, int64_t end_ns);
int64_t time_slices_deadline_ns(const struct time_slices *slices);
void time_slices_tick(struct time_slices *slices);

/* False until each circuit has had a whole slice of the open window. */
bool time_slices_let_window_end(const struct time_slices *slices);
/* The events that it has had nothing of so far; for g_strfreev. */
char **time_slices_missing_events(const struct time_slices *slices);
/* Call when the counting of the open window ends, and then with its profile. */
void time_slices_end_window(struct time_slices *slices);
void time_slices_scale(const struct time_slices *slices, struct profile *window);
