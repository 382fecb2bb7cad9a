/* The events of one perf script text. They take hearth's names where those mean the same and keep them apart,
 * which is known only at the end. */
#pragma once

#include "import/perf/line.h"
#include "profile/model/profile.h"

struct perf_events;

struct perf_events *perf_events_create(void);
void perf_events_destroy(struct perf_events *events);
DEFINE_AUTO(perf_events, perf_events_destroy)

/* Sets the sample's event and values. */
bool perf_events_weigh(struct perf_events *events, const struct perf_header *header, struct sample *sample,
                       GError **error);

/* Adds the events to a profile that has none. `wanted` is as in import_options. */
void perf_events_add_to(const struct perf_events *events, const char *wanted, struct profile *profile);
