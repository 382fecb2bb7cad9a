/* Scoped locking. */
#pragma once

#include <glib.h>

/* Holds a GMutex until the end of the block. */
#define LOCK_FOR_SCOPE(mutex) G_GNUC_UNUSED g_autoptr(GMutexLocker) scope_locker = g_mutex_locker_new(mutex)
