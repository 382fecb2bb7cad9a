/* What a recording cannot show of the programs in it, although none of its samples was lost. */
#pragma once

#include "profile/model/profile.h"

/* Sentences, which the array owns. */
GPtrArray *blind_spots_list(const struct profile *profile);
/* Only that of a recording's waits, which leave out tasks that wait without a thread. */
GPtrArray *blind_spots_of_waits(const struct profile *profile);
