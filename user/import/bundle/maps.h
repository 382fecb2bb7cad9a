/* Names the frames that perf script left as "[unknown] (/tmp/perf-PID.map)", from the maps in the same
 * archive. That happens when a map is made after the recording, as the classic recipe does. */
#pragma once

#include "import/source/source.h"
#include "profile/model/profile.h"

struct bundle_maps;

struct bundle_maps *bundle_maps_create(void);
void bundle_maps_destroy(struct bundle_maps *maps);
DEFINE_AUTO(bundle_maps, bundle_maps_destroy)

/* Keeps a map's text, since the samples may come later. `name` is perf-PID.map. */
bool bundle_maps_add(struct bundle_maps *maps, const char *name, struct source *source, GError **error);

/* A copy of the profile with those frames named. */
struct profile *bundle_maps_apply(const struct bundle_maps *maps, const struct profile *profile);
