/* Which of JFR's events make which of hearth's, and with what values. */
#pragma once

#include "import/format.h"
#include "import/jfr/chunk.h"
#include "import/jfr/pauses.h"
#include "import/jfr/weights.h"

/* What carries over from chunk to chunk. Zero but for the first six fields to begin with. */
struct jfr_import {
    struct profile *profile;
    bool by_time;
    const char *wanted_event; /* or NULL */
    struct jfr_weights *weights;
    struct jfr_pauses *pauses;
    GArray *old_objects;   /* struct sample: those of the latest dump, since each lists them all anew */
    int64_t dump_ticks;    /* when that was */
    int64_t start_unix_ns; /* of the first chunk, to which time slices are aligned */
    bool has_allocation_samples, has_jdk_cpu_samples;
    int64_t unread_events; /* of unknown types with a stack */
    int64_t data_losses;
    int64_t capped_bytes;
};

/* Adds the events of a chunk whose metadata has been read. */
bool jfr_add_events(struct jfr_import *import, struct jfr_chunk *chunk, GError **error);
