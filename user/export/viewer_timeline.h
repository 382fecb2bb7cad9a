/* The timeline's part of the viewer's JSON; viewer/timeline/lanes.js reads it. */
#pragma once

#include <stdio.h>

#include "profile/model/profile.h"

/* Sets `is_used` for each stack that the timeline has, if there is one. */
void viewer_timeline_find_stacks(const struct profile *profile, bool *is_used);

/* What the rest of the JSON calls the profile's stacks and frames. */
struct viewer_numbers {
    const uint32_t *stacks;
    const uint32_t *frames;
};

/* Appends the member "timeline", unless there is no slice to show. `text` is flushed to `out` as it grows. */
void viewer_timeline_append(const struct profile *profile, struct viewer_numbers numbers, GString *text,
                            FILE *out);
