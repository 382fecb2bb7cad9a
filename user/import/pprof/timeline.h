/* Reads a recording's timeline (docs/format.md). */
#pragma once

#include "base/protobuf_reader.h"
#include "profile/model/profile.h"

/* What the rest of the recording's reader lends: it has the strings and the locations. */
struct pprof_lookups {
    bool (*read_stack)(void *data, struct wire_field locations, stack_id *stack, GError **error);
    /* The labels are a repeated field of the message. False if one is damaged. */
    bool (*read_labels)(void *data, struct reader message, uint64_t field, label_set_id *labels);
    void *data;
};

/* Succeeds if the recording has none. Whatever the file holds, the result is within a timeline's bounds. */
bool pprof_read_timeline(struct reader recording, struct pprof_lookups lookups, struct profile *profile,
                         GError **error);
