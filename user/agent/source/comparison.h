/* Two selections of one source, made fit to compare although they differ in length and in hosts. */
#pragma once

#include "agent/source/source.h"

/* A fact of both sides. The baseline also has FACT_SCALED_BY. */
#define FACT_HOST_SECONDS "host_seconds"

/* The conditions of a baseline that is the selection, `where`, but for some keys: those of `replacements`
 * have these conditions, and `rest_key` has all the values that the selection leaves out. Any may be NULL. */
GPtrArray *comparison_where(const GPtrArray *where, const GPtrArray *replacements, const char *rest_key,
                            GError **error);

/* The totals of one event, with the others that tell where a value was present. */
struct host_totals *comparison_totals(const struct source *source, const struct source_query *query,
                                      const char *event, const char *key, GError **error);

struct comparison_side {
    const struct source_query *query;
    struct profile *profile; /* what the source gave for it */
};

/* Scales the baseline to what it would be on as many hosts, for as long, as the selection. A side on
 * which nothing was recorded is a usage error. */
bool comparison_scale(const struct source *source, const char *event, struct comparison_side selection,
                      struct comparison_side baseline, GError **error);
