/* What the web page chooses from, as JSON: the totals over time, and the labels. */
#pragma once

#include "agent/routes/store_request.h"

/* {"now": MS, "windows": [[START_MS, END_MS], ...], "events": [{"name", "title", "measure", "unit",
 * "values"}]}, with a value for each window, or null where the event was not being recorded. Times are Unix
 * milliseconds. */
GBytes *overview_timeline(const char *store_directory, const struct store_request *store_request,
                          GError **error);

/* {KEY: [VALUE, ...]}, with at most some hundred values for a key. */
GBytes *overview_labels(const char *store_directory, const struct store_request *store_request,
                        GError **error);
