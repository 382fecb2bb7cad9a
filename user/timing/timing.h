/* Exact timing of named native functions and Java methods.
 *
 *     timing_create -> [timing_adapt_command] -> timing_start -> timing_look_again* -> timing_finish
 */
#pragma once

#include "capture/capture.h"

struct timing;

/* `names` are the -m arguments, or NULL. */
struct timing *timing_create(char *const *names, GError **error);
void timing_destroy(struct timing *timing);
DEFINE_AUTO(timing, timing_destroy)

/* The arguments with which to launch a command. It may change hearth's environment, for the command. */
char **timing_adapt_command(struct timing *timing, char *const *argv, GError **error);

/* Places the probes and loads the agents. A name that cannot match any more is an error now. The user is the
 * one that a held command will run as. */
bool timing_start(struct timing *timing, const struct capture_target *target, uid_t uid, gid_t gid,
                  GError **error);

/* Takes in new processes and libraries. Returns how many of the target's processes are alive. */
size_t timing_look_again(struct timing *timing);

/* Whether a name may be a Java method's. */
bool timing_wants_java(const struct timing *timing);
/* A new array of struct kept_stretch: those of the slowest calls so far. */
GArray *timing_slow_stretches(struct timing *timing);

/* Restores the code. The profile, as profile/model/calls.h describes it, lives as long as `timing`. */
struct profile *timing_finish(struct timing *timing);
/* After timing_finish: fails if a name has never matched. */
bool timing_check_names(struct timing *timing, GError **error);
