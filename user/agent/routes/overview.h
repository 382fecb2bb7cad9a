/* What the web page chooses from, as JSON. Times are Unix milliseconds. */
#pragma once

#include <jansson.h>

#include "agent/routes/query_request.h"

/* {"fleet": BOOLEAN, "latest": MS, "now": MS}, where `latest` is the end of the newest window, or 0. */
GBytes *overview_source(const struct source *source, const struct query_request *asked, GError **error);

/* {"now": MS, "windows": [[START_MS, END_MS], ...], "events": [{"name", "title", "measure", "unit",
 * "values"}]}, with a value for each window, or null where the event was not being recorded. */
GBytes *overview_timeline(const struct source *source, const struct query_request *asked, GError **error);

/* {KEY: [VALUE, ...]}, with at most some thousand values for a key. */
GBytes *overview_labels(const struct source *source, const struct query_request *asked, GError **error);

/* Takes the value over. */
GBytes *overview_to_bytes(json_t *value);
