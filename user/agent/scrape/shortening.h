/* Fits a profile into one answer. A scraper takes one profile at a time, so what is too large cannot be
 * split, and left for the next scrape it would pile up behind a service that stays busy. */
#pragma once

#include "profile/model/profile.h"

struct answer_limits {
    size_t samples; /* each a distinct stack with its labels */
    size_t bytes;   /* of uncompressed pprof */
};

/* NULL if the profile, which has one event and one window, is within the limits. Else a copy in which the
 * lightest branches of the call tree are each one frame `[other]`, and the lightest sets of labels keep only
 * what all samples share. The total stays, and so does that of every frame that is left. `shortened_count` is
 * how much of the total lost a frame or a label. */
struct profile *shorten_to_fit(const struct profile *profile, struct answer_limits limits,
                               int64_t *shortened_count);
