/* --from and --to, either of which may be NULL: offsets into files, or times in a store. */
#pragma once

#include "profile/views/filter.h"

bool range_parse_offsets(const char *from, const char *to, struct filter *filter, GError **error);
/* Samples have only their window's time, so a notice says which range is shown. Fails if there is none. */
bool range_check_offsets(const struct profile *profile, const struct filter *filter, GError **error);

/* An end that is not given is INT64_MIN or INT64_MAX. */
bool range_parse_times(const char *from, const char *to, int64_t *from_unix_ns, int64_t *to_unix_ns,
                       GError **error);
