/* Writes a recording's timeline (docs/format.md). */
#pragma once

#include "profile/model/timeline.h"

/* What the rest of the recording's writer lends: its tables number the strings and the locations. */
struct pprof_tables {
    void (*put_labels)(void *data, unsigned field, label_set_id labels);
    void (*put_stack)(void *data, unsigned field, stack_id stack);
    void *data;
};

/* Appends the field RECORDING_TIMELINE, if the profile has one, to the message that the tables write to. */
void pprof_put_timeline(GString *out, const struct profile *profile, struct pprof_tables tables);
