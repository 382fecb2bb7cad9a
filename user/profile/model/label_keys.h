/* The keys of the labels that hearth itself gives, which no program's label may have. */
#pragma once

#include "profile/model/profile.h"

/* Only on what Pyroscope and OTLP receivers get. */
#define LABEL_PUSHED_EVENT "hearth_event"
#define LABEL_PUSHED_PART "hearth_part"

#define POD_LABEL_PREFIX "pod_label_" /* before the key of a label that a pod has in Kubernetes */

/* Also for what back ends call them, with underscores in place of punctuation. */
bool label_key_is_own(const char *key);

/* The set of keys that programs gave, as texts in the profile. No format marks them, so they are those of
 * Go's samples that are neither hearth's own nor, like an agent's --label, the same on every sample. */
GHashTable *label_keys_of_programs(const struct profile *profile);
