#include "kubernetes/pod.h"

#include <string.h>

#define MIRROR_ANNOTATION "kubernetes.io/config.mirror"
#define DEPLOYMENT_HASH_LABEL "pod-template-hash"
#define ROLLOUT_HASH_LABEL "rollouts-pod-template-hash" /* Argo's */
#define DEPLOYMENT_CONFIG_LABEL "deploymentconfig"      /* OpenShift's */

enum {
    NAME_MAX_LENGTH = 253,
    STATIC_POD_UID_LENGTH = 32,
    MOST_CONTAINERS = 256,
    MOST_EARLIER_RUNS = 32,
    MINUTES_A_DAY = 24 * 60,
    ALLOCATION_BYTES = 32, /* what malloc and GLib add, roughly */
};

static const char *const status_lists[] = {"containerStatuses", "initContainerStatuses",
                                           "ephemeralContainerStatuses", NULL};

void pod_add_members(GStrvBuilder *members)
{
    g_strv_builder_add_many(members, "metadata", "uid", "namespace", "name", "generateName",
                            "creationTimestamp", "annotations", MIRROR_ANNOTATION, "labels",
                            DEPLOYMENT_HASH_LABEL, ROLLOUT_HASH_LABEL, DEPLOYMENT_CONFIG_LABEL,
                            "ownerReferences", "kind", "controller", "status", "phase", "containerID",
                            "lastState", "terminated", NULL);
    g_strv_builder_addv(members, (const char **)status_lists);
}

/* NULL unless the member is a name: short, and of visible ASCII. */
static const char *name_in(const json_t *object, const char *member)
{
    const json_t *value = json_object_get(object, member);
    size_t length = json_string_length(value);
    for (size_t i = 0; i < length; i++) {
        if (!g_ascii_isgraph(json_string_value(value)[i]))
            return NULL;
    }
    return length && length <= NAME_MAX_LENGTH ? json_string_value(value) : NULL;
}

static const json_t *find_controller(const json_t *metadata)
{
    const json_t *owners = json_object_get(metadata, "ownerReferences");
    for (size_t i = 0; i < json_array_size(owners); i++) {
        const json_t *owner = json_array_get(owners, i);
        if (json_is_true(json_object_get(owner, "controller")) && name_in(owner, "name") &&
            name_in(owner, "kind"))
            return owner;
    }
    return NULL;
}

/* NAME, of NAME-SUFFIX; or else all of it. `suffix` may be NULL. */
static char *without_suffix(const char *name, const char *suffix)
{
    size_t length = strlen(name), cut = suffix ? strlen(suffix) + 1 : length;
    bool matches = cut < length && name[length - cut] == '-' && g_str_has_suffix(name, suffix);
    return g_strndup(name, matches ? length - cut : length);
}

/* A CronJob ends its Job's name with the time that it was due, in minutes since 1970. Any other number, such
 * as the date in migrate-20260131, is far from when the pod was made. NULL if there is no such ending. */
static const char *find_due_time(const char *job, const json_t *metadata)
{
    const char *dash = strrchr(job, '-'), *created_text = name_in(metadata, "creationTimestamp");
    g_autoptr(GDateTime) created = created_text ? g_date_time_new_from_iso8601(created_text, NULL) : NULL;
    gint64 due_minutes;
    if (!dash || !created || !g_ascii_string_to_signed(dash + 1, 10, 0, G_MAXINT32, &due_minutes, NULL))
        return NULL;
    gint64 days_late = (g_date_time_to_unix(created) / 60 - due_minutes) / MINUTES_A_DAY;
    return days_late >= 0 && days_late <= 366 ? dash + 1 : NULL;
}

/* From the pod alone, since following its owners would take rights to every kind of them. */
static char *find_workload(const json_t *metadata)
{
    const json_t *controller = find_controller(metadata), *labels = json_object_get(metadata, "labels");
    if (!controller) {
        const char *stem = name_in(metadata, "generateName");
        return without_suffix(stem ? stem : name_in(metadata, "name"), "");
    }
    const char *kind = name_in(controller, "kind"), *owner = name_in(controller, "name");
    if (strcmp(kind, "Node") == 0)
        return without_suffix(name_in(metadata, "name"), owner);
    if (strcmp(kind, "Job") == 0)
        return without_suffix(owner, find_due_time(owner, metadata));
    if (strcmp(kind, "ReplicaSet") == 0) {
        const char *hash = name_in(labels, DEPLOYMENT_HASH_LABEL);
        return without_suffix(owner, hash ? hash : name_in(labels, ROLLOUT_HASH_LABEL));
    }
    const char *config = name_in(labels, DEPLOYMENT_CONFIG_LABEL);
    return g_strdup(config && strcmp(kind, "ReplicationController") == 0 ? config : owner);
}

/* The API server has only a mirror of a static pod, whose annotation holds the UID that the kubelet uses.
 * That one is a hash, so a pod that forges the annotation cannot claim an ordinary pod's UUID. */
static const char *find_uid(const json_t *metadata)
{
    const char *hash = name_in(json_object_get(metadata, "annotations"), MIRROR_ANNOTATION);
    bool is_mirror = hash && strlen(hash) == STATIC_POD_UID_LENGTH &&
                     g_strcmp0(name_in(find_controller(metadata), "kind"), "Node") == 0;
    return is_mirror ? hash : name_in(metadata, "uid");
}

/* `run` has a containerID such as containerd://ID. */
static void add_container(struct pod *pod, const char *name, const json_t *run)
{
    const char *address = name_in(run, "containerID"), *slash = address ? strrchr(address, '/') : NULL;
    if (!name || !slash || strlen(slash + 1) != CONTAINER_ID_LENGTH ||
        pod->containers->len == MOST_CONTAINERS)
        return;
    struct pod_container container = {0};
    g_strlcpy(container.id, slash + 1, sizeof(container.id));
    g_strlcpy(container.name, name, sizeof(container.name));
    g_array_append_val(pod->containers, container);
}

static void add_containers(struct pod *pod, const json_t *statuses)
{
    for (size_t i = 0; i < json_array_size(statuses); i++) {
        const json_t *status = json_array_get(statuses, i);
        add_container(pod, name_in(status, "name"), status);
        add_container(pod, name_in(status, "name"),
                      json_object_get(json_object_get(status, "lastState"), "terminated"));
    }
}

struct pod *pod_parse(const json_t *object, const char *const *label_keys)
{
    const json_t *metadata = json_object_get(object, "metadata"), *status = json_object_get(object, "status");
    if (!find_uid(metadata) || !name_in(metadata, "namespace") || !name_in(metadata, "name"))
        return NULL;
    const char *phase = name_in(status, "phase");
    struct pod *pod = g_new(struct pod, 1);
    *pod = (struct pod){
        .uid = g_strdup(find_uid(metadata)),
        .namespace = g_strdup(name_in(metadata, "namespace")),
        .name = g_strdup(name_in(metadata, "name")),
        .workload = find_workload(metadata),
        .label_values = g_ptr_array_new_with_free_func(g_free),
        .containers = g_array_new(FALSE, FALSE, sizeof(struct pod_container)),
        .has_finished = g_strcmp0(phase, "Succeeded") == 0 || g_strcmp0(phase, "Failed") == 0,
    };
    for (const char *const *key = label_keys; *key; key++)
        g_ptr_array_add(pod->label_values, g_strdup(name_in(json_object_get(metadata, "labels"), *key)));
    for (const char *const *list = status_lists; *list; list++)
        add_containers(pod, json_object_get(status, *list));
    return pod;
}

void pod_destroy(struct pod *pod)
{
    if (!pod)
        return;
    g_free(pod->uid);
    g_free(pod->namespace);
    g_free(pod->name);
    g_free(pod->workload);
    g_ptr_array_unref(pod->label_values);
    g_array_unref(pod->containers);
    g_free(pod);
}

void pod_inherit_containers(struct pod *pod, const struct pod *earlier)
{
    guint most = MIN(pod->containers->len + MOST_EARLIER_RUNS, MOST_CONTAINERS);
    for (guint i = 0; i < earlier->containers->len && pod->containers->len < most; i++) {
        const struct pod_container *run = &g_array_index(earlier->containers, struct pod_container, i);
        if (!pod_container_name(pod, run->id))
            g_array_append_vals(pod->containers, run, 1);
    }
}

const char *pod_container_name(const struct pod *pod, const char *cgroup)
{
    for (guint i = 0; i < pod->containers->len; i++) {
        const struct pod_container *run = &g_array_index(pod->containers, struct pod_container, i);
        if (strstr(cgroup, run->id))
            return run->name;
    }
    return NULL;
}

static size_t text_bytes(const char *text)
{
    return sizeof(text) + (text ? strlen(text) + ALLOCATION_BYTES : 0);
}

size_t pod_memory_bytes(const struct pod *pod)
{
    /* An array grows by doubling. */
    size_t bytes = sizeof(*pod) + (size_t)8 * ALLOCATION_BYTES +
                   2 * sizeof(struct pod_container) * pod->containers->len + text_bytes(pod->uid) +
                   text_bytes(pod->namespace) + text_bytes(pod->name) + text_bytes(pod->workload);
    for (guint i = 0; i < pod->label_values->len; i++)
        bytes += text_bytes(pod->label_values->pdata[i]);
    return bytes;
}
