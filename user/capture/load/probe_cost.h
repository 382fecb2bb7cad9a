/* What the placed probes have cost the target. */
#pragma once

#include "capture/load/programs.h"

/* As a clause, for g_free; NULL if none has fired or the allocator's programs are not loaded. It times each
 * kind of trap on a function of hearth's own. */
char *probe_cost_describe(const struct programs *programs);
