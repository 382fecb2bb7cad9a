/* Writes a profile as an OTLP ExportProfilesServiceRequest, in the schema of opentelemetry-proto 1.11. */
#pragma once

#include "profile/model/profile.h"

/* A resource for each set of labels, and in it a profile for each window, event and measure. Labels become
 * attributes, under the names of the semantic conventions where there are such. Those whose keys are in the
 * set `program_keys` go on the sample. `pprof_bytes` is at least the size that Pyroscope converts it to. */
GBytes *otlp_encode(const struct profile *profile, GHashTable *program_keys, size_t *pprof_bytes);
