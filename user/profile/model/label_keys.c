#include "profile/model/label_keys.h"

// clang-format off
static const char *const own[] = {
    /* Whose a sample is. */
    "host", "service", "process", "pid", "thread", "tid", "cgroup", "unit", "container", "pod",
    "namespace", "pod_name", "container_name", "workload",
    /* Of events. */
    "state", "wait_reason", "wait_start", "labels_lost", "fault", "device", "peer", "result", "figure",
    "duration_ns", "connection", "call_start", "call_in", "waker_tid",
    /* In Pyroscope and OTLP. */
    "service_name", "host_name", "container_id", "k8s_pod_uid", "process_executable_name",
    "process_pid", "thread_name", "thread_id", "pod_uid", "k8s_namespace_name", "k8s_pod_name",
    "k8s_container_name",
    NULL,
};
// clang-format on

bool label_key_is_own(const char *key)
{
    return g_strv_contains(own, key) || g_str_has_prefix(key, "hearth_") ||
           g_str_has_prefix(key, "k8s_pod_label_") || g_str_has_prefix(key, POD_LABEL_PREFIX);
}

static bool has_go_frame(const struct profile *profile, stack_id stack)
{
    size_t depth;
    const frame_id *frames = profile_stack(profile, stack, &depth);
    while (depth && profile_frame(profile, frames[depth - 1])->runtime != RUNTIME_GO)
        depth--;
    return depth > 0;
}

GHashTable *label_keys_of_programs(const struct profile *profile)
{
    struct use {
        size_t samples; /* that have the key with `value` */
        string_id value;
        bool is_of_go;
    };
    g_autofree struct use *uses = g_new0(struct use, profile_string_count(profile));
    size_t count, label_count;
    const struct sample *samples = profile_samples(profile, &count);
    for (const struct sample *sample = samples; sample < samples + count; sample++) {
        bool is_of_go = has_go_frame(profile, sample->stack);
        const struct label *labels = profile_labels(profile, sample->labels, &label_count);
        for (const struct label *label = labels; label < labels + label_count; label++) {
            struct use *use = &uses[label->key];
            use->value = use->value ? use->value : label->value;
            use->samples += use->value == label->value;
            use->is_of_go |= is_of_go;
        }
    }
    GHashTable *keys = g_hash_table_new(g_str_hash, g_str_equal);
    for (string_id id = 0; id < profile_string_count(profile); id++) {
        if (uses[id].is_of_go && uses[id].samples < count && !label_key_is_own(profile_string(profile, id)))
            g_hash_table_add(keys, (void *)profile_string(profile, id));
    }
    return keys;
}
