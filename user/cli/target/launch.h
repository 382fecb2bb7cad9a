/* A command that hearth launches: forked, turned into the right user, and held just before its exec. */
#pragma once

#include <signal.h>
#include <sys/types.h>

#include "base/cleanup.h"
#include "base/error.h"

struct launch;

/* Finds the program and the user (`user` may be NULL: the one who ran sudo, else hearth's own). */
struct launch *launch_create(char *const *argv, const char *user, GError **error);
/* Ends the process if it is still held. */
void launch_destroy(struct launch *launch);

/* Forks. The command will start with `mask` as its signal mask. */
bool launch_hold(struct launch *launch, const sigset_t *mask, GError **error);
bool launch_release(struct launch *launch, GError **error);

const char *launch_program(const struct launch *launch);
void launch_user(const struct launch *launch, uid_t *uid, gid_t *gid);
pid_t launch_pid(const struct launch *launch);
