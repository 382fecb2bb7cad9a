#include "capture/tally_labels.h"

#include <arpa/inet.h>
#include <stdio.h>

#include "base/interner.h"
#include "capture/process_service.h"

/* The kernel's own form of a device number. */
#define KERNEL_MINOR_BITS 20

struct tally_labels {
    const struct capture_options *options;
    struct code_view code;
    struct known *known;
    struct profile *profile;
    struct interner *keys; /* struct thread_key and struct detail_key, told apart by their sizes */
    GArray *sets;          /* label_set_id, by key */
};

struct thread_key {
    struct thread_identity identity;
    uint64_t java_name; /* a string_id, widened so that there is no padding */
};

struct detail_key {
    uint64_t detail;
    uint32_t event;
    label_set_id thread;
};

struct tally_labels *tally_labels_create(const struct capture_options *options, const struct code_view *code,
                                         struct known *known, struct profile *profile)
{
    struct tally_labels *labels = g_new(struct tally_labels, 1);
    *labels = (struct tally_labels){
        options, *code, known, profile, interner_create(), g_array_new(FALSE, FALSE, sizeof(label_set_id))};
    return labels;
}

void tally_labels_destroy(struct tally_labels *labels)
{
    if (!labels)
        return;
    interner_destroy(labels->keys);
    g_array_unref(labels->sets);
    g_free(labels);
}

static void append_label(GArray *set, struct profile *profile, const char *key, const char *value)
{
    struct label label;
    label.key = profile_intern(profile, key);
    label.value = profile_intern(profile, value);
    g_array_append_val(set, label);
}

static void append_id(GArray *set, struct profile *profile, const char *key, uint32_t id)
{
    char text[16];
    snprintf(text, sizeof(text), "%u", id);
    append_label(set, profile, key, text);
}

static void append_placement(GArray *set, struct profile *profile, const struct known_item *cgroups)
{
    if (!cgroups)
        return;
    const struct placement *placement = &cgroups->placement;
    const char *const pairs[][2] = {{LABEL_CGROUP, placement->cgroup},
                                    {LABEL_UNIT, placement->unit},
                                    {LABEL_CONTAINER, placement->container_id},
                                    {LABEL_POD, placement->pod_uid}};
    for (size_t i = 0; i < G_N_ELEMENTS(pairs); i++) {
        if (pairs[i][1])
            append_label(set, profile, pairs[i][0], pairs[i][1]);
    }
}

/* 0 for a thread that has none. */
static string_id java_name_of(const struct tally_labels *labels, struct process *process,
                              const struct tally *tally)
{
    const struct known_item *stack = known_find(labels->known, tally->key.user_stack, RECORD_USER_STACK);
    uint64_t name_id = stack ? stack->thread_name : THREAD_NAME_UNREAD;
    const struct known_item *name = name_id ? known_find(labels->known, name_id, RECORD_THREAD_NAME) : NULL;
    char comm[TASK_NAME_BYTES + 1] = "";
    memcpy(comm, tally->key.thread.thread_name, TASK_NAME_BYTES);
    struct sampled_thread thread = {
        .tid = (pid_t)tally->key.thread.tid,
        .time_ns = (int64_t)tally->value.first_ns,
        .comm = comm,
        .has_first_name = name_id == THREAD_NAME_FIRST,
        .other_name = name ? name->text : NULL,
    };
    return profile_intern(labels->profile, java_thread_name(labels->code.java, process, &thread));
}

static label_set_id label_thread(const struct tally_labels *labels, struct process *process,
                                 const struct thread_key *key)
{
    const struct thread_identity *thread = &key->identity;
    if (!process)
        return profile_with_label(labels->profile, 0, LABEL_PROCESS, NAME_UNKNOWN);
    g_autofree char *process_name = g_strndup(thread->process_name, TASK_NAME_BYTES);
    g_autofree char *kernel_name = g_strndup(thread->thread_name, TASK_NAME_BYTES);

    g_autoptr(GArray) set = g_array_new(FALSE, FALSE, sizeof(struct label));
    if (labels->options->labels_services) {
        append_label(set, labels->profile, LABEL_SERVICE, process_service(process, process_name));
        append_placement(set, labels->profile, known_find(labels->known, thread->cgroups, RECORD_CGROUPS));
    }
    append_label(set, labels->profile, LABEL_PROCESS, *process_name ? process_name : NAME_UNKNOWN);
    append_label(set, labels->profile, LABEL_THREAD,
                 key->java_name ? profile_string(labels->profile, (string_id)key->java_name) : kernel_name);
    append_id(set, labels->profile, LABEL_PID, thread->pid);
    append_id(set, labels->profile, LABEL_TID, thread->tid);
    return profile_add_labels(labels->profile, (const struct label *)set->data, set->len);
}

static char *device_name(uint64_t device)
{
    g_autofree char *number = g_strdup_printf("%u:%u", (unsigned)(device >> KERNEL_MINOR_BITS),
                                              (unsigned)(device & ((1U << KERNEL_MINOR_BITS) - 1)));
    g_autofree char *link = g_strconcat("/sys/dev/block/", number, NULL);
    g_autofree char *target = g_file_read_link(link, NULL);
    return target ? g_path_get_basename(target) : g_steal_pointer(&number);
}

static char *peer_name(const struct known_item *item)
{
    if (!item)
        return g_strdup(NAME_UNKNOWN);
    struct in6_addr address;
    memcpy(&address, item->peer.address, sizeof(address));
    char text[INET6_ADDRSTRLEN];
    if (IN6_IS_ADDR_V4MAPPED(&address))
        return g_strdup_printf("%s:%u", inet_ntop(AF_INET, &address.s6_addr[12], text, sizeof(text)),
                               (unsigned)item->peer.port);
    return g_strdup_printf("[%s]:%u", inet_ntop(AF_INET6, &address, text, sizeof(text)),
                           (unsigned)item->peer.port);
}

static label_set_id label_detail(const struct tally_labels *labels, struct detail_key key)
{
    static const char *const results[ID_SPARE_BITS + 1] = {"pending", "established", "failed"};
    if (key.event == EVENT_OFFCPU)
        return profile_with_label(labels->profile, key.thread, LABEL_STATE, wait_state_name(key.detail));
    if (key.event == EVENT_FAULTS)
        return profile_with_label(labels->profile, key.thread, "fault",
                                  key.detail == FAULT_MAJOR ? "major" : "minor");
    if (key.event == EVENT_DISK) {
        g_autofree char *device = device_name(key.detail >> DISK_DEVICE_SHIFT);
        return profile_with_label(labels->profile, key.thread, "device", device);
    }
    g_autofree char *peer = peer_name(known_find(labels->known, key.detail & ~ID_SPARE_BITS, RECORD_PEER));
    label_set_id set = profile_with_label(labels->profile, key.thread, "peer", peer);
    return profile_with_label(labels->profile, set, "result", results[key.detail & ID_SPARE_BITS]);
}

static label_set_id find_thread(struct tally_labels *labels, const struct tally *tally)
{
    const struct thread_identity *thread = &tally->key.thread;
    struct process *process =
        thread->process
            ? process_table_watch(labels->code.processes, (pid_t)thread->pid, (int64_t)tally->value.first_ns)
            : NULL;
    struct thread_key key = {*thread, process ? java_name_of(labels, process, tally) : 0};
    uint32_t number = interner_add(labels->keys, &key, sizeof(key));
    if (number == labels->sets->len)
        g_array_append_vals(labels->sets, &(label_set_id){label_thread(labels, process, &key)}, 1);
    return g_array_index(labels->sets, label_set_id, number);
}

label_set_id tally_labels_find(struct tally_labels *labels, const struct tally *tally)
{
    uint32_t event = tally->key.event;
    struct detail_key key = {tally->key.detail, event, find_thread(labels, tally)};
    if (!tally->key.thread.process ||
        (event != EVENT_OFFCPU && event != EVENT_FAULTS && event != EVENT_DISK && event != EVENT_TCP_CONNECT))
        return key.thread;
    uint32_t number = interner_add(labels->keys, &key, sizeof(key));
    if (number == labels->sets->len)
        g_array_append_vals(labels->sets, &(label_set_id){label_detail(labels, key)}, 1);
    return g_array_index(labels->sets, label_set_id, number);
}
