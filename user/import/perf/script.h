/* perf_script_format's reader, for a caller that must tell whether two texts hold the same samples. */
#pragma once

#include "import/import.h"

/* Microseconds, since perf prints nanoseconds only when asked. Both are 0 if the text has no times. */
struct perf_period {
    int64_t first_us, last_us;
};

struct perf_extent {
    uint64_t samples;
    struct perf_period whole;
    GArray *threads; /* struct perf_period, by label set; the caller makes it, to be cleared as it grows */
};

bool perf_script_read(struct source *source, const struct import_options *options, struct profile *profile,
                      struct perf_extent *extent, GError **error);
