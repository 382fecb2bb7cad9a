/* The directory through which hearth and its Java agent talk, in the JVM's own /dev/shm or /tmp.
 *
 *     launcher.jar   the one class that joins the application's class path
 *     engine.jar     the rest of the agent with ASM, which the launcher loads apart
 *     request        a line "NUMBER NAME" for each -m; the timing lasts while hearth holds a lock on it
 *     N.counters     one JVM's results: see java_counters.h
 *
 * The directory belongs to the JVM's user, so hearth follows no link in it. If hearth is killed, the agent
 * finds the request unlocked but still there, and removes the directory. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

struct mailbox;

/* `root_fd` is the JVM's root, or -1 for hearth's own. */
struct mailbox *mailbox_create(int root_fd, const GPtrArray *names, GError **error);
/* `keep_launcher` is for when a JVM may yet start with it in JAVA_TOOL_OPTIONS. */
void mailbox_destroy(struct mailbox *mailbox, bool keep_launcher);

bool mailbox_give_to(struct mailbox *mailbox, uid_t uid, gid_t gid, GError **error);
/* As the JVM sees them. */
const char *mailbox_path(const struct mailbox *mailbox);
const char *mailbox_launcher(const struct mailbox *mailbox);

/* The results of the JVM with that number, counting from 0; or -1. */
int mailbox_open_counters(const struct mailbox *mailbox, unsigned number);
/* Tells the agents to restore the methods. */
void mailbox_hang_up(struct mailbox *mailbox);
