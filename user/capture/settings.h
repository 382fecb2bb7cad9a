/* The settings that are fixed before the programs are loaded. */
#pragma once

#include "capture/choice.h"
#include "capture/limits.h"

/* Whether the longest single waits are kept. */
bool settings_lists_waits(const struct capture_options *options, const struct choice *choice);

bool settings_fill(struct settings *settings, const struct machine *machine, const struct choice *choice,
                   const struct capture_options *options, const struct limits *limits, GError **error);
