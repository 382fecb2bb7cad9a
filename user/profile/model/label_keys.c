#include "profile/model/label_keys.h"

#include <glib.h>

// clang-format off
static const char *const own[] = {
    /* Whose a sample is. */
    "host", "service", "process", "pid", "thread", "tid", "cgroup", "unit", "container", "pod",
    "namespace", "pod_name", "container_name", "workload",
    /* Of events. */
    "state", "wait_reason", "wait_start", "labels_lost", "fault", "device", "peer", "result", "figure",
    "duration_ns",
    /* In Pyroscope and OTLP. */
    "service_name", "hearth_part", "host_name", "container_id", "k8s_pod_uid", "process_executable_name",
    "process_pid", "thread_name", "thread_id",
    NULL,
};
// clang-format on

bool label_key_is_own(const char *key)
{
    return g_strv_contains(own, key);
}
