/* The frame that stands for a lock in its waiter's stack. */
#pragma once

#include "include/lock_sighting.h"
#include "profile/model/profile.h"

/* `name` is a variable, a path, or a runtime's whole marker, and may be empty. The result is for g_free, and
 * NULL if the waiter's stack shows that it waits for no lock. */
char *lock_marker(const struct profile *profile, stack_id waiter, const struct lock_sighting *lock,
                  const char *name);
