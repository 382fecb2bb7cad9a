/* The dialects in which runtimes name their code in a perf map. */
#pragma once

#include "profile/model/profile.h"

/* Appends at least one frame_id, innermost first. A name in no known dialect is kept whole. */
void perf_map_add_frames(struct profile *profile, const char *text, GArray *frames);
