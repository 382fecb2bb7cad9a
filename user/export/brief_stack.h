/* A stack in one line, for tables that must fit a screen. */
#pragma once

#include "profile/views/naming.h"

/* Appends the innermost few of the application's frames, as "Cache.lock < Server.handle". `frames` is
 * outermost first. */
void brief_stack_append(GString *text, const struct profile *profile, const frame_id *frames, size_t depth,
                        const struct naming *naming);
/* The same for a waker's stack, which is innermost first and ends with who it was. */
void brief_waker_append(GString *text, const struct profile *profile, const frame_id *frames, size_t depth,
                        const struct naming *naming);
