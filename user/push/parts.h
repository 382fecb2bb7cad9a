/* Cuts a profile into parts that are small enough for a receiver. The same profile is always cut the same
 * way, so a later try can leave out the parts that arrived.
 *
 * Receivers take two profiles with the same labels and time for copies, and keep one. So the samples of one
 * window, event and set of labels share a part if they can, and else have LABEL_PUSHED_PART from the second
 * part on. */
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
    /* The part has one window and at least one sample. `counted_bytes` is what counts against max_bytes. */
    GBytes *(*encode)(const struct profile *part, size_t *counted_bytes, void *data);
    /* False ends the cutting. */
    bool (*take)(const struct profile *part, GBytes *encoded, size_t counted_bytes, void *data,
                 GError **error);
};

bool parts_for_each(const struct profile *profile, const struct part_rules *rules, void *data,
                    GError **error);
