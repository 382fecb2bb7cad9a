/* What explain needs of a store or a fleet. A query of those gives one sum, in which a level is its mean;
 * growth shows only between the parts of a range. */
#pragma once

#include "profile/model/profile.h"

struct history {
    /* The sum of a range. `events` is NULL-terminated, or NULL for all. */
    struct profile *(*query)(const struct history *history, int64_t from_unix_ns, int64_t to_unix_ns,
                             char *const *events, GError **error);
    const char *option, *location;    /* as `hearth query` takes them: "--store" and a directory */
    int64_t from_unix_ns, to_unix_ns; /* INT64_MIN and INT64_MAX leave an end open */
    const GPtrArray *where;           /* as in struct filter; may be NULL */
};

/* The sum of the range; but its levels are in a window for each quarter. */
struct profile *history_load(const struct history *history, GError **error);

/* The start of a command that reads the same later on, too. For g_free. */
char *history_command(const struct history *history, const struct profile *loaded);
