/* The person behind sudo, who owns the files that hearth writes and the commands that it launches. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* False unless hearth is root through another user's sudo. */
bool invoker_under_sudo(uid_t *uid, gid_t *gid);
