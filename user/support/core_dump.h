/* A core dump of a running process, taken by gdb. The process is paused meanwhile, and then goes on. */
#pragma once

#include <sys/types.h>

#include "support/archive.h"

/* Whether gdb is there. */
bool core_dump_check(GError **error);

/* The dump passes through a private directory within `scratch`. On failure it is listed as missing. */
bool bundle_add_core_dump(struct bundle_archive *archive, pid_t pid, const char *scratch);
