/* Times native functions: finds the named ones in each process's files, and keeps probes on them. The BPF
 * program is loaded only once there is a function to time. */
#pragma once

#include <sys/types.h>

#include "profile/model/profile.h"

/* A process that is held before its exec, and who it will be. */
struct held_command {
    pid_t pid;
    const char *program;
    uid_t uid;
    gid_t gid;
};

struct native_timing;

/* `names` and `profile` must outlive it. */
struct native_timing *native_timing_create(GPtrArray *names, struct profile *profile);
void native_timing_destroy(struct native_timing *timing);

/* Probes the program, the libraries that it will start with, and files named by a path in FILE:FUNCTION.
 * `is_script` tells that nothing is known of what it will run. */
bool native_timing_add_command(struct native_timing *timing, const struct held_command *command,
                               bool *is_script, GError **error);
/* Probes what a running process has mapped since the last call. */
bool native_timing_add_process(struct native_timing *timing, pid_t pid, GError **error);
void native_timing_remove_process(struct native_timing *timing, pid_t pid);

/* Counting begins, or with a held process, will begin at its exec. */
void native_timing_start(struct native_timing *timing, pid_t held_pid);
/* As timing_slow_stretches. */
void native_timing_list_slow_stretches(struct native_timing *timing, GArray *stretches);
/* Removes the probes, and adds the figures to the profile. */
void native_timing_finish(struct native_timing *timing);

/* Offers every function seen to the names that are not matched. */
void native_timing_suggest(struct native_timing *timing);

/* The command is looked for in PATH. */
bool native_is_go_program(const char *command);
