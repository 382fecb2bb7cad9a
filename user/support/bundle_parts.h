/* What a bundle holds of the recording and of the machine. */
#pragma once

#include "profile/model/profile.h"
#include "support/archive.h"

/* The recording, its page, and each event's graphs and top ten. Fails only without the recording. */
bool bundle_add_profile(struct bundle_archive *archive, const struct profile *profile, GError **error);

/* The time now, with zone and uptime, which relate a log's time stamps to the kernel's. */
char *bundle_describe_clocks(void);
/* `start_clocks` is what bundle_describe_clocks gave when the recording began. */
void bundle_add_machine(struct bundle_archive *archive, const char *start_clocks);
