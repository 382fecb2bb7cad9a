/* Writes a profile as a recording: gzipped pprof with nothing lost (profile/model/recording.h,
 * docs/format.md). */
#pragma once

#include <stdio.h>

#include "profile/model/profile.h"

struct pprof_options {
    /* What `go tool pprof` shows first. NULL, or an event that the profile lacks, means the usual choice. */
    const char *default_event;
    bool has_default_measure;
    enum measure default_measure;
    bool uncompressed;
    bool memory_types; /* for a profile of one event that has them */
};

/* `options` may be NULL. The same profile always gives the same bytes. */
GBytes *pprof_encode(const struct profile *profile, const struct pprof_options *options);
/* Write errors stay on the stream. */
void pprof_write(const struct profile *profile, const struct pprof_options *options, FILE *out);

/* The sample type of one measure of an event, of letters, digits and `_` only: "samples" and "cpu" for cpu,
 * else the event's name for its default measure ("tcp_send") and a suffix for others ("tcp_send_bytes"). */
char *pprof_sample_type(const struct event *event, enum measure measure);
/* The type that Go's heap profiles have for it, which back ends know: "alloc_space". NULL for most events. */
const char *pprof_memory_type(const struct event *event, enum measure measure);
