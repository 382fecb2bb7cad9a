/* The settings that are fixed before the programs are loaded. */
#pragma once

#include "capture/load/event_source.h"

/* Whether the longest single waits are kept. */
bool settings_lists_waits(const struct capture_options *options, const struct event_set *event_set);
bool settings_keeps_timeline(const struct capture_options *options, const struct event_set *event_set);

/* Those that belong to no event source. */
bool settings_fill(const struct source_setup *setup, GError **error);

/* Whether totals are kept for each thread. That costs too much for a run of months, which has them by
 * process. */
bool settings_accounts_by_thread(const struct capture_options *options);
