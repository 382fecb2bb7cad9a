/* A slice is what capture counted between two cuts. Windows and live profiles are sums of slices. */
#pragma once

#include "profile/model/profile.h"

/* Adds the samples and losses of `event`, or with NULL of all but the `skipped` events, to a profile that has
 * no window yet. Each of the "KEY=VALUE" `labels` is set on every sample. */
struct slice_options {
    const char *event;
    const char *const *skipped; /* optional */
    const GPtrArray *labels;
    bool omits_levels; /* their samples, since a later slice of the window states them anew */
};
void slice_add(struct profile *into, const struct profile *slice, const struct slice_options *options);

/* Turns monotonic times into dates. Windows that meet on the one clock meet on the other, except at a step of
 * the date. All zero is ready for use. */
struct calendar {
    int64_t offset_ns;
};
struct window calendar_window(struct calendar *calendar, int64_t start_monotonic_ns,
                              int64_t end_monotonic_ns);
