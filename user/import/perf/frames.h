/* Spells a frame of perf script as hearth spells those that it records, so that the two compare. */
#pragma once

#include "import/perf/line.h"
#include "profile/model/profile.h"

/* Appends at least one frame_id, innermost first. */
void perf_frames_make(struct profile *profile, const struct perf_frame *text, GArray *frames);

/* Whether the frames depend on the address too, and not only on the text after it. */
bool perf_frames_need_address(const struct perf_frame *text);
