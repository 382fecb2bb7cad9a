/* What the doctor says of a process that only a perf map could name. */
#pragma once

#include "runtime/runtime.h"

/* Always true. */
bool perf_map_examine(GString *out, const struct examined_process *process);
