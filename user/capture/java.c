#include "capture/java.h"

#include <bpf/bpf.h>

#include "capture/undisturbed.h"

struct java {
    int layouts_fd;
    GHashTable *ids; /* by struct process: the key of its layout */
    struct jvm_layout plain;
};

struct java *java_create(struct code_tables *tables G_GNUC_UNUSED,
                         struct process_table *processes G_GNUC_UNUSED, int layouts_fd,
                         const struct capture_options *options G_GNUC_UNUSED)
{
    struct java *java = g_new0(struct java, 1);
    java->layouts_fd = layouts_fd;
    java->ids = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    java->plain.walk = JVM_WALK_FRAME_POINTER;
    return java;
}

void java_destroy(struct java *java)
{
    if (!java)
        return;
    g_hash_table_unref(java->ids);
    g_free(java);
}

const struct jvm_layout *java_layout(struct java *java, struct process *process, uint64_t id)
{
    if (!g_hash_table_contains(java->ids, process)) {
        UNDISTURBED;
        g_hash_table_insert(java->ids, process, g_memdup2(&id, sizeof(id)));
        bpf_map_update_elem(java->layouts_fd, &id, &java->plain, BPF_ANY);
    }
    return &java->plain;
}

void java_note_mapping(struct java *java G_GNUC_UNUSED, struct process *process G_GNUC_UNUSED,
                       const struct mapping_report *report G_GNUC_UNUSED)
{
}

void java_note_thread(struct java *java G_GNUC_UNUSED, struct process *process G_GNUC_UNUSED,
                      pid_t tid G_GNUC_UNUSED)
{
}

void java_forget_process(struct java *java, struct process *process)
{
    const uint64_t *id = g_hash_table_lookup(java->ids, process);
    if (!id)
        return;
    UNDISTURBED;
    bpf_map_delete_elem(java->layouts_fd, id);
    g_hash_table_remove(java->ids, process);
}

size_t java_name_words(struct java *java G_GNUC_UNUSED, struct process *process G_GNUC_UNUSED,
                       const __u64 *words G_GNUC_UNUSED, size_t count G_GNUC_UNUSED,
                       struct profile *dictionary G_GNUC_UNUSED, GArray *frames G_GNUC_UNUSED)
{
    return 1;
}

void java_forget_frames(struct java *java G_GNUC_UNUSED)
{
}

char *java_thread_name(struct java *java G_GNUC_UNUSED, struct process *process G_GNUC_UNUSED,
                       pid_t tid G_GNUC_UNUSED, const char *kernel_name G_GNUC_UNUSED)
{
    return NULL;
}

const char *java_perf_map_advice(struct java *java G_GNUC_UNUSED, struct process *process G_GNUC_UNUSED)
{
    return NULL;
}
