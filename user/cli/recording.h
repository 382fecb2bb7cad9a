/* One recording of a target, from its start to its profile, with a progress line on a terminal. */
#pragma once

#include "cli/target.h"

/* `options` lacks only its target, which has been resolved. A duration of 0 is no limit. The capture is
 * handed back so that the caller can write its output before the slow business of unloading. */
struct profile *recording_run(struct target *target, struct capture_options options, int64_t duration_ns,
                              struct capture **capture, GError **error);
