/* Says where each slow call spent its time, from its thread's lane of the timeline. */
#pragma once

#include "profile/model/profile.h"

/* Adds the parts that profile/model/slow_calls.h describes. */
void call_parts_add(struct profile *profile);
