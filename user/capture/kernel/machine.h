/* What the running kernel offers. */
#pragma once

#include <stdint.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "capture/kernel/features.h"

struct machine;

/* Fails for a kernel that lacks too much, is not safe or has no BTF, and without the privileges to profile.
 */
struct machine *machine_open(GError **error);
void machine_destroy(struct machine *machine);
DEFINE_AUTO(machine, machine_destroy)

const struct btf *machine_btf(const struct machine *machine);

/* Each has the FEATURE_BIT of some features, which feature_describe names. The first are those that the
 * kernel lacks. The second are those whose fallbacks are in use, which may be more. */
uint32_t machine_missing_features(const struct machine *machine);
uint32_t machine_unused_features(const struct machine *machine);

bool machine_has_tracepoint(const struct machine *machine, const char *name);
/* Looks in the loaded modules too, which is slow. */
bool machine_has_tracepoint_anywhere(const struct machine *machine, const char *name);
/* The kernel's index for a cgroup controller such as "cpu", or -1. */
int machine_cgroup_subsystem(const struct machine *machine, const char *controller);

/* Fails unless the kernel is shown to survive reads of user memory from an interrupt. */
bool machine_check_safe(GError **error);
/* From Linux 6.11 on x86-64, a probed return makes a system call. Until that was fixed, a seccomp filter
 * could refuse it, which kills the process. */
bool machine_has_unfiltered_returns(void);

/* Whether a list of CPUs in the form "0-3,8" holds this one. */
bool cpu_list_holds(const char *list, unsigned cpu);
