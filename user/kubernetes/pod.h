/* What hearth takes from the API server's description of a pod. */
#pragma once

#include <jansson.h>

#include "base/cleanup.h"
#include "base/error.h"

enum {
    CONTAINER_ID_LENGTH = 64,
    CONTAINER_NAME_MAX_LENGTH = 63,
};

/* One run of a container: a restart has a new ID. */
struct pod_container {
    char id[CONTAINER_ID_LENGTH + 1];
    char name[CONTAINER_NAME_MAX_LENGTH + 1];
};

struct pod {
    char *uid; /* as in the name of its cgroup */
    char *namespace;
    char *name;
    char *workload;
    GPtrArray *label_values; /* one for each of the keys that were asked for; NULL where it has none */
    GArray *containers;      /* the latest first */
    bool has_finished;
};

/* Adds the names of the JSON members that pod_parse reads, but for the labels' keys. */
void pod_add_members(GStrvBuilder *members);

/* NULL unless it is a pod, within Kubernetes' own limits on names. */
struct pod *pod_parse(const json_t *object, const char *const *label_keys);
void pod_destroy(struct pod *pod);
DEFINE_AUTO(pod, pod_destroy)

/* A pod's status tells of only the last two runs of a container, and a window may hold more. */
void pod_inherit_containers(struct pod *pod, const struct pod *earlier);
/* The name of the container whose ID is in the path, or NULL. So containers within it are that one too. */
const char *pod_container_name(const struct pod *pod, const char *cgroup);
size_t pod_memory_bytes(const struct pod *pod);
