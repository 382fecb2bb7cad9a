/* Where a process belongs: its cgroup, systemd unit, container and pod, and the service that it is. */
#pragma once

#include <stddef.h>

#define LABEL_CGROUP "cgroup"
#define LABEL_UNIT "unit"
#define LABEL_CONTAINER "container"
#define LABEL_POD "pod"
#define LABEL_SERVICE "service"

/* Each is NULL where it does not apply. */
struct placement {
    char *cgroup;
    char *unit;
    char *container_id; /* for LXC and systemd-nspawn, its name */
    char *pod_uid;
    int container_depth; /* 2 for a container in a container */
};

/* From the body of a RECORD_CGROUPS, as Docker, containerd, CRI-O, Podman, LXC and systemd-nspawn lay cgroups
 * out. */
struct placement placement_parse(const char *record, size_t size);
void placement_clear(struct placement *placement);

/* A Java program's main class or jar, an interpreter's script, or else `process_name`. `argv` may be NULL. */
char *service_name(char *const *argv, const char *process_name);
