/* Fits a profile to a receiver that, like Pyroscope, stores a series for each distinct set of labels, and
 * limits the number of series, their labels and the depth of stacks. */
#pragma once

#include "profile/model/profile.h"

struct series_rules {
    char *const *kept_keys; /* stay however many series they make; NULL-terminated */
    /* What the receiver gets for the key of a label in `set`. The caller frees it. */
    char *(*name)(const struct profile *profile, label_set_id set, const char *key);
    const char *service_key; /* gets series_service(), before any label; may be NULL */
};

const char *series_service(const struct profile *profile, label_set_id set);

/* A copy with no side events, in which every sample has LABEL_PUSHED_EVENT. The same profile always gives the
 * same copy. */
struct profile *series_fit(const struct profile *from, const struct series_rules *rules);
