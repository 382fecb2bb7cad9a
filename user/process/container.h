/* Where a process belongs: its cgroup, systemd unit, container and pod. */
#pragma once

#include <stddef.h>

#define LABEL_CGROUP "cgroup"
#define LABEL_UNIT "unit"
#define LABEL_CONTAINER "container"
#define LABEL_POD "pod"
#define LABEL_SERVICE "service"
/* What only Kubernetes' API server knows of a pod. */
#define LABEL_NAMESPACE "namespace"
#define LABEL_POD_NAME "pod_name"
#define LABEL_CONTAINER_NAME "container_name"
#define LABEL_WORKLOAD "workload"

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
