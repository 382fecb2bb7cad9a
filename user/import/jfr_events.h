/* Which of JFR's events make which of hearth's, and with what values. */
#pragma once

#include "import/format.h"
#include "import/jfr_chunk.h"

/* What carries over from chunk to chunk. Zero but for the first two fields to begin with. */
struct jfr_import {
    struct profile *profile;
    bool by_time;
    int64_t start_unix_ns; /* of the first chunk, to which time slices are aligned */
    bool has_allocation_samples;
    int64_t data_losses;
};

/* Adds the events of a chunk whose metadata has been read. */
bool jfr_add_events(struct jfr_import *import, struct jfr_chunk *chunk, GError **error);
