/* Times Java methods, with an agent that is loaded into each JVM. */
#pragma once

#include <sys/types.h>

#include "profile/model/profile.h"

struct java_timing;

/* `names` and `profile` must outlive it. */
struct java_timing *java_timing_create(GPtrArray *names, struct profile *profile);
/* The agents restore the methods, even without java_timing_finish. */
void java_timing_destroy(struct java_timing *timing);

/* Whether the command is the java launcher itself. */
bool is_java_launcher(const char *command);

/* Has a command that is yet to be launched load the agent: by an option if it is java, and otherwise by
 * JAVA_TOOL_OPTIONS in hearth's environment. Gives the arguments to launch. */
char **java_timing_adapt_command(struct java_timing *timing, char *const *argv, GError **error);
bool java_timing_set_command_user(struct java_timing *timing, uid_t uid, gid_t gid, GError **error);

/* Loads the agent into a running JVM, and marks the names that it matches. */
bool java_timing_attach(struct java_timing *timing, pid_t pid, GError **error);

/* Call it often for each JVM, so that slow calls in a container get their threads' IDs. */
void java_timing_look_at_threads(struct java_timing *timing, pid_t pid);

/* As timing_slow_stretches. */
void java_timing_list_slow_stretches(struct java_timing *timing, GArray *stretches);

/* Has the methods restored, and adds the figures to the profile. `command_lives_on` tells that a launched
 * command or a child of it still runs. */
void java_timing_finish(struct java_timing *timing, bool command_lives_on);
/* Whether the agent has run in any JVM. */
bool java_timing_met_jvm(const struct java_timing *timing);
