/* For how long a profile was recorded, and scaling it to compare with one of another length. */
#pragma once

#include "profile/model/profile.h"

/* Of a sum that has one window, if nothing was recorded in a part of that: the length of the rest. */
#define FACT_RECORDED_SECONDS "recorded_seconds"
/* Of a baseline: the factor by which it was multiplied. */
#define FACT_SCALED_BY "scaled_by"

/* The time that its windows cover, without the gaps; 0 if the profile does not say. */
int64_t length_recorded_ns(const struct profile *profile);
/* The rest of the time from its start to its end. */
int64_t length_unrecorded_ns(const struct profile *profile);

/* Multiplies every event, without marking it as sampled. A level does not grow with time, so it has a factor
 * of its own. */
void length_scale(struct profile *profile, double for_sums, double for_levels);
