/* What the two halves of the pprof reader share: pprof.c reads stacks and samples, and pprof_events.c says
 * what the value columns mean. */
#pragma once

#include "base/protobuf_reader.h"
#include "import/format.h"

enum {
    PPROF_MAX_COLUMNS = 4096
};

/* Where the values of one column go. */
struct pprof_column {
    const char *type, *unit;
    bool used;
    event_id event;
    enum measure measure;
    int64_t factor;
};

/* The fields of a profile that occur once, and its string table. */
struct pprof_header {
    GArray *strings; /* string_id */
    GArray *columns; /* struct pprof_column */
    bool is_recording;
    struct reader recording;
    struct reader period_type;
    int64_t period, time_ns, duration_ns;
    uint64_t default_type;
    bool damaged; /* something referred to a string that is not there */
};

static inline string_id pprof_string(struct pprof_header *header, uint64_t index)
{
    if (index < header->strings->len)
        return g_array_index(header->strings, string_id, index);
    header->damaged = true;
    return 0;
}

/* Adds the events, windows and facts to the profile, and binds the columns to the events. `wanted` is the
 * name of a column that is to be an event by itself, or NULL. */
bool pprof_add_events(struct pprof_header *header, const char *wanted, struct profile *profile,
                      GError **error);
