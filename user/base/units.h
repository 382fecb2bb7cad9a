/* Durations, sizes and times as people write them. A bad one is a usage error that quotes it. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* "250us", "500ms", "30s", "5m", "2h", "7d" or plain seconds; fractions are allowed. */
bool parse_duration(const char *text, int64_t *duration_ns, GError **error);

/* Plain bytes, or K, M, G or T (also spelled MB or MiB), in powers of 1,024. */
bool parse_size(const char *text, int64_t *bytes, GError **error);

/* RFC 3339, Unix seconds, "now", or a duration ago ("-15m"). */
bool parse_time(const char *text, int64_t now_unix_ns, int64_t *unix_ns, GError **error);

/* Three significant digits and a fitting unit, such as "1.25 s" and "48.0 MiB"; and "12,345". */
char *format_duration(int64_t duration_ns);
char *format_size(int64_t bytes);
char *format_count(int64_t count);

/* RFC 3339 in UTC, with 1 to 9 decimals of a second. The time is not negative. */
char *format_time(int64_t unix_ns, int decimals);
