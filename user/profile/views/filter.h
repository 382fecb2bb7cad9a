/* Keeps or drops samples: by their frames, their labels, their time, or because they are idle. Those that are
 * kept may lose the frames of some kinds. */
#pragma once

#include "profile/views/naming.h"

/* All zero keeps everything. */
struct filter {
    GPtrArray *include; /* of GRegex: one must match */
    GPtrArray *exclude; /* of GRegex: none may match */
    GPtrArray *where;   /* conditions on labels, as in where.h */
    bool hide_idle;
    bool hide_kernel, hide_native; /* those frames, once the samples are chosen */
    /* Offsets from the profile's start. A window is kept if its middle is in the range. */
    int64_t from_ns;
    int64_t to_ns; /* 0: no end */
};

/* A pattern is tried on each frame's name, the process and thread among them; one with a `;` in it is also
 * tried on the whole folded stack. A bad pattern or condition is a usage error. */
bool filter_add_pattern(GPtrArray **patterns, const char *pattern, GError **error);
bool filter_add_where(struct filter *filter, const char *condition, GError **error);
void filter_clear(struct filter *filter);

bool filter_keeps_all(const struct filter *filter);

/* The time covered by the windows that are kept; zero if there are none. */
struct window filter_time_range(const struct filter *filter, const struct profile *profile);

/* A new profile with the same events and facts, and the samples that pass. */
struct profile *filter_apply(const struct filter *filter, const struct profile *profile,
                             const struct naming *naming);
