/* The table of timed methods: count, total, max, mean and self time, each callee's share, and the slowest
 * calls. */
#pragma once

#include "export/export.h"

/* Needs both events of profile/model/calls.h, and fails if the profile has no timed calls. */
bool export_top_methods(const struct profile *profile, const struct export_options *options, FILE *out,
                        GError **error);
