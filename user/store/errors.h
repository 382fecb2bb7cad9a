/* The failures of a store that a caller may want to tell from the rest, as domains of GError. */
#pragma once

#include <errno.h>

#include "base/error.h"

/* What was read is not what was written. */
#define STORE_DAMAGED g_quark_from_static_string("hearth-store-damaged")
/* There is no room, or another program holds a lock. Nothing that this process does will mend it. */
#define STORE_OBSTRUCTED g_quark_from_static_string("hearth-store-obstructed")

static inline GQuark store_domain_of_errno(int cause)
{
    return cause == ENOSPC || cause == EDQUOT || cause == EFBIG ? STORE_OBSTRUCTED : HEARTH_ERROR;
}
