/* perf.data, read through `perf script`. */
#pragma once

#include "import/source/source.h"

bool perf_data_matches(struct substring head);

/* Turns the source, which must be a perf.data, into perf script's text. `with_pids` asks for PID/TID. */
bool perf_data_to_script(struct source *source, bool with_pids, GError **error);
