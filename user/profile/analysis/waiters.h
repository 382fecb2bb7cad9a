/* Who waits: the frame of each wait that tells it from the others. */
#pragma once

#include "profile/views/selection.h"

/* Adds the profile's samples to `into`, each wait cut off at its waiter. Returns the share of the selection's
 * time that was spent waiting for work. */
double waiters_find(const struct profile *profile, const struct selection *selection, struct profile *into);
