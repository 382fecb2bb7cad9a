/* For how long a profile was recorded, and scaling it to compare with one of another length. */
#pragma once

#include "profile/model/profile.h"

/* A fact of a sum, or a label of a total over time, whose window hides gaps. */
#define RECORDED_SECONDS "recorded_seconds"
/* Of a baseline: the factor by which it was multiplied. */
#define FACT_SCALED_BY "scaled_by"

/* The time that its windows cover, without the gaps; 0 if the profile does not say. */
int64_t length_recorded_ns(const struct profile *profile);
/* The rest of the time from its start to its end. */
int64_t length_unrecorded_ns(const struct profile *profile);

/* That for which an event was recorded, which is less if the agent ran without it for a while. */
int64_t length_of_event_ns(const struct profile *profile, const char *event);

/* For a sum, whose first window spans all of it and hides the gaps: states for how long the event was
 * recorded, or with NULL anything. */
void length_state(struct profile *profile, const char *event, int64_t recorded_ns);

/* Multiplies an event, without marking it as sampled. */
void length_scale(struct profile *profile, event_id event, double factor);
