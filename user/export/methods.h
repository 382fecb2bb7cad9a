/* The table of timed methods: count, total, max, mean and self time, and each callee's share. */
#pragma once

#include <stdio.h>

#include "profile/model/profile.h"

/* Needs both events of profile/model/calls.h, and fails if the profile has no timed calls. Only the first
 * `limit` methods; 0 is all. */
bool export_top_methods(const struct profile *profile, bool json, unsigned limit, FILE *out, GError **error);
