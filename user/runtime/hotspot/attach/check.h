/* Decides whether a JVM may be asked for something. SIGQUIT, which is how one asks, kills a JVM that is still
 * starting or runs with -Xrs, and makes one with attach disabled print into the application's output. */
#pragma once

#include "process/procfs.h"

enum jvm_vendor {
    JVM_VENDOR_NONE, /* not a JVM, or not yet */
    JVM_VENDOR_HOTSPOT,
    JVM_VENDOR_OPENJ9, /* and IBM's older JVMs */
};

enum jvm_vendor jvm_vendor_of(pid_t pid);

/* Whether a thread has this name, which the kernel cuts to 15 bytes. */
bool jvm_has_thread(pid_t pid, const char *name);

/* Whether it is known to run with -XX:-EnableDynamicAgentLoading. */
bool jvm_refuses_agents(pid_t pid);

/* Whether SIGQUIT would do no harm. It sends nothing. The error says why not, as a clause without the PID. */
bool jvm_check_signal(pid_t pid, enum jvm_vendor vendor, GError **error);

/* Sends SIGQUIT if jvm_check_signal allows it. */
bool jvm_signal(pid_t pid, enum jvm_vendor vendor, GError **error);
