/* The names of the states that a blocked thread can be in. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* "uninterruptible,stopped" and the like, as a bit for each enum wait_state. NULL is all of them. */
bool wait_states_parse(const char *text, uint32_t *states, GError **error);
const char *wait_state_name(uint64_t state);
