/* For those who rewrite a profile sample by sample. */
#pragma once

#include "profile/model/profile.h"

/* A profile with the same events, windows and facts, under the same numbers, and no samples. */
struct profile *profile_create_like(const struct profile *model);
