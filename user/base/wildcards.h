/* Patterns with `*` and `?`, for names that may hold any bytes. GLib's own functions abort, or read beyond
 * the end, on text that is not UTF-8. */
#pragma once

#include <stdbool.h>

bool wildcards_match(const char *pattern, const char *name);
