/* TARGET on the command line: -p, --cgroup, -a or `-- COMMAND`, with --children, --user and --follow.
 *
 *     target_create -> (parse options) -> target_resolve -> target_prepare -> target_release -> target_wait*
 */
#pragma once

#include "capture/capture.h"

struct target;

struct target *target_create(void);
/* A command that is still held is ended; one that was released runs on. */
void target_destroy(struct target *target);
DEFINE_AUTO(target, target_destroy)

GOptionGroup *target_options(struct target *target);
/* As --children does. */
void target_take_children(struct target *target);

/* Whether -p, --cgroup or -a was given. */
bool target_is_named(const struct target *target);
/* Checks the choice; `launch` is what command_parse gave. Runs nothing. */
bool target_resolve(struct target *target, char *const *launch, bool machine_by_default, GError **error);

/* Call before any thread is started. From here on SIGINT, SIGTERM and SIGHUP are blocked and reach
 * target_wait. A command gets its process, held just before its exec. */
bool target_prepare(struct target *target, GError **error);
const struct capture_target *target_for_capture(const struct target *target);
/* "java -jar app.jar", "PID 12, 34", "cgroup /sys/fs/cgroup/app" or "the whole machine". */
const char *target_description(const struct target *target);
/* "4 child processes" that target_prepare found running, and that only --children would take; or NULL. */
const char *target_left_out(const struct target *target);

bool target_follows(const struct target *target);
/* Whom a launched command will run as. */
void target_command_user(const struct target *target, uid_t *uid, gid_t *gid);

/* Lets a held command run. Fails if its exec does. */
bool target_release(struct target *target, GError **error);

enum target_state {
    TARGET_RUNNING,     /* the deadline passed */
    TARGET_READABLE,    /* `also_fd` has input */
    TARGET_ENDED,       /* it exited, and under --follow so did its children; or the cgroup was removed */
    TARGET_INTERRUPTED, /* by a signal */
};

/* Waits until the monotonic deadline (INT64_MAX for none). `capture`, which --follow needs, may be NULL, and
 * `also_fd` may be -1. */
enum target_state target_wait(struct target *target, const struct capture *capture, int64_t deadline_ns,
                              int also_fd);

/* Call once the output is written. A launched command that still runs is sent the signal that interrupted
 * hearth, or SIGTERM, and is waited for. Returns the exit status for hearth: the command's own (128 + N for
 * signal N), but 0 if hearth itself ended it when the time was up, and 0 for other targets. */
int target_finish(struct target *target);

/* Ends a launched command as target_finish does, but waits at most `patience_ns`: for callers that want what
 * it writes at exit, such as a perf map. */
void target_end_command(struct target *target, int64_t patience_ns);
