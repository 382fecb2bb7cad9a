/* Asks a running JVM to do something: the only place where hearth disturbs one. It uses HotSpot's attach
 * socket if there is one, and otherwise has the JVM open it, but only when runtime/hotspot/attach/check.h
 * finds that safe. The JVM may be in a container and belong to another user. Errors name the process. */
#pragma once

#include "runtime/hotspot/attach/check.h"

/* Whether a request would be made now. It changes nothing. The error is a clause without the PID. */
bool jvm_attach_check(pid_t pid, GError **error);

/* The threads with their stacks and locks, as jstack prints them. */
char *jvm_attach_thread_dump(pid_t pid, GError **error);

/* Loads a Java agent and waits for its agentmain. The path is as the JVM sees it. */
bool jvm_attach_load_agent(pid_t pid, const char *jar, const char *options, GError **error);

/* Has an OpenJ9 JVM write a javacore, and gives its text. The file stays; `path` is as the JVM sees it. */
char *jvm_attach_javacore(pid_t pid, char **path, GError **error);
