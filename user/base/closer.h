/* A companion that outlives hearth by a moment, and closes its descriptors.
 *
 * Closing a file can wait for its file system, and the kernel releases none of a process's descriptors before
 * it has closed them all. With a closer, hearth is never the last to hold them, so it ends at once, and its
 * pipes, sockets, locks and BPF programs go before any file that may not answer. */
#pragma once

#include "base/companion.h"

#define CLOSER_NAME "hearth-closer"

/* Files that may not answer are known by O_NONBLOCK. */
struct companion *closer_start(void);
