/* What an event's name means in a profile: the event of that name, or else a view made of others (wall, tcp
 * and cpi). */
#pragma once

#include "profile/model/profile.h"

#define SELECTION_MAX_PARTS 4

struct selection_part {
    event_id event;
    const char *last_frame; /* tells the parts apart, or NULL */
    bool is_divisor;        /* the instructions of cpi: they colour the graph and add no width */
};

struct selection {
    struct event event; /* for a view of others, their losses are added up */
    const char *title;
    size_t part_count;
    struct selection_part parts[SELECTION_MAX_PARTS];
};

/* A NULL name is the default: cpu if it has samples, else the first event that has; with no samples at all,
 * cpu or the first. The error lists what the profile has. The selection points into the profile. */
bool selection_find(const struct profile *profile, const char *name, struct selection *selection,
                    GError **error);

/* The default event of a comparison: one that both have, and preferably with samples in both, or else in
 * either. The name points into `after`. */
const char *selection_shared_default(const struct profile *before, const struct profile *after,
                                     GError **error);

/* The usual measure of the event when `measure` is NULL. */
bool selection_measure(const struct event *event, const char *measure, enum measure *chosen, GError **error);

/* The names that can be chosen: the profile's events, then the views that they allow. Free with g_strfreev.
 */
char **selection_names(const struct profile *profile);

/* What one sample adds to an event's count: its period, or where that is unknown its smallest count. */
int64_t selection_period(const struct profile *profile, event_id event);
