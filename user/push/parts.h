/* Cuts a profile into parts that are small enough for a receiver. The same profile is always cut the same
 * way, so a later try can leave out the parts that arrived. Side events are in no part. */
#pragma once

#include "profile/model/profile.h"

/* The longest waits and the figures of timed calls: they repeat what other events hold, and mean nothing once
 * added up across their labels. */
bool is_side_event(const char *name);

/* An empty profile with the same events under the same numbers. */
struct profile *profile_with_events_of(const struct profile *from);

struct part_rules {
    size_t max_samples;
    size_t max_bytes; /* a single sample that is larger goes all the same */
    /* Samples of different groups never share a part. NULL: there is one group for each window. */
    uint64_t (*group)(const struct profile *profile, const struct sample *sample);
    /* The part's bytes. It has one window and at least one sample. */
    GBytes *(*encode)(const struct profile *part, void *data);
    /* `ordinal` counts from 0 within the group. False ends the cutting. */
    bool (*take)(const struct profile *part, GBytes *encoded, size_t ordinal, void *data, GError **error);
};

bool parts_for_each(const struct profile *profile, const struct part_rules *rules, void *data,
                    GError **error);
