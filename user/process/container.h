/* Where a process belongs: its cgroup, systemd unit, container and pod, and the service that it is. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#define LABEL_CGROUP "cgroup"
#define LABEL_UNIT "unit"
#define LABEL_CONTAINER "container"
#define LABEL_POD "pod"
#define LABEL_SERVICE "service"

/* Each is NULL where it does not apply. */
struct placement {
    char *cgroup;
    char *unit;
    char *container_id;
    char *pod_uid;
};

/* From the text of /proc/PID/cgroup, of either version, as Docker, containerd, CRI-O and Podman lay it out.
 */
struct placement placement_parse(const char *cgroups);
void placement_clear(struct placement *placement);

/* A Java program's main class or jar, an interpreter's script, or else `process_name`. `argv` may be NULL. */
char *service_name(char *const *argv, const char *process_name);

/* The labels above as key, value, ..., NULL, for g_strfreev. For a process that is no longer alive, `pid` is
 * an ancestor's, whose cgroup it most likely shared, or 0. */
char **container_labels(pid_t pid, bool alive, const char *process_name);
