/* What the kernel lets hearth do. A refusal's errno seldom says who refused, so each check makes the smallest
 * call that only one rule can forbid, and its error names that rule and the way to change it. */
#pragma once

#include "base/error.h"

/* Whether hearth has this capability in effect. CAP_SYS_ADMIN holds those that were split from it. */
bool permission_has_capability(unsigned capability);

/* CAP_BPF and CAP_PERFMON, outside any user namespace. */
bool permission_check_privileges(GError **error);
/* That no seccomp filter keeps bpf or perf_event_open from the kernel. */
bool permission_check_system_calls(GError **error);
/* That programs may read the kernel's memory. */
bool permission_check_lockdown(GError **error);
/* That a program can be loaded. It checks the privileges and the system call first. */
bool permission_check_programs(GError **error);
/* That a perf event can be opened, by one who has the privileges. */
bool permission_check_perf_events(GError **error);

/* That there can be a descriptor for each map. Short of them, libbpf takes the kernel for an older one. */
bool permission_check_descriptors(GError **error);

/* A remark in parentheses on why placing a uprobe failed with that errno, or "". It keeps errno. */
const char *permission_uprobe_advice(int failure);
