#include "capture/assemble/tally_labels.h"

#include <stdio.h>

#include "base/interner.h"
#include "capture/assemble/process_service.h"

struct tally_labels {
    const struct capture_options *options;
    struct code_view code;
    struct stack_table *stack_table;
    struct profile *profile;
    struct copier *copier;
    struct interner *keys; /* struct thread_key and struct detail_key, told apart by their sizes */
    GArray *sets;          /* label_set_id, by key */
};

struct thread_key {
    struct thread_identity identity;
    string_id full_name;
    label_set_id of_task; /* in the namer's dictionary */
};

struct detail_key {
    uint64_t detail;
    uint32_t event;
    label_set_id thread;
};

struct tally_labels *tally_labels_create(const struct capture_options *options, const struct code_view *code,
                                         struct stack_table *stack_table, struct profile *profile,
                                         struct copier *copier)
{
    struct tally_labels *labels = g_new(struct tally_labels, 1);
    *labels = (struct tally_labels){options,
                                    *code,
                                    stack_table,
                                    profile,
                                    copier,
                                    interner_create(),
                                    g_array_new(FALSE, FALSE, sizeof(label_set_id))};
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

static void append_placement(GArray *set, struct profile *profile, const struct placement *placement)
{
    const char *const pairs[][2] = {{LABEL_CGROUP, placement->cgroup},
                                    {LABEL_UNIT, placement->unit},
                                    {LABEL_CONTAINER, placement->container_id},
                                    {LABEL_POD, placement->pod_uid}};
    for (size_t i = 0; i < G_N_ELEMENTS(pairs); i++) {
        if (pairs[i][1])
            append_label(set, profile, pairs[i][0], pairs[i][1]);
    }
}

/* Of labels with one key the last holds. */
static void append_service(const struct tally_labels *labels, GArray *set, struct service service,
                           const struct stack_entry *cgroups)
{
    const struct pod_labeller *pods = &labels->options->pods;
    append_label(set, labels->profile, LABEL_SERVICE, service.guessed);
    if (cgroups)
        append_placement(set, labels->profile, &cgroups->placement);
    if (cgroups && cgroups->placement.pod_uid && pods->append)
        pods->append(pods->data, &cgroups->placement, labels->profile, set);
    if (service.declared)
        append_label(set, labels->profile, LABEL_SERVICE, service.declared);
}

/* What its runtime calls the thread, or 0. */
static string_id full_name_of(const struct tally_labels *labels, struct process *process,
                              const struct tally *tally, const struct stack_entry *stack)
{
    char comm[TASK_NAME_BYTES + 1] = "";
    memcpy(comm, tally->key.thread.thread_name, TASK_NAME_BYTES);
    struct sampled_thread thread = {
        .tid = (pid_t)tally->key.thread.tid,
        .time_ns = (int64_t)tally->value.first_ns,
        .comm = comm,
    };
    return profile_intern(labels->profile,
                          stack_table_thread_name(labels->stack_table, process, stack, thread));
}

/* The agent has no summary to say this in. */
static void tell_of_lost_labels(const struct tally_labels *labels, label_set_id set, const char *process_name)
{
    const char *loss = profile_label(labels->profile, set, LABEL_LABELS_LOST);
    if (labels->options->continuous && loss && strcmp(loss, label_loss_name(LABELS_UNREAD)) != 0)
        code_tables_say_once(
            labels->code.tables,
            g_strdup_printf(
                "some pprof labels of %s are past hearth's bounds; its samples with " LABEL_LABELS_LOST
                "=%s are those",
                process_name, loss));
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
    size_t count;
    label_set_id task_set = copier_labels(labels->copier, key->of_task);
    const struct label *of_task = profile_labels(labels->profile, task_set, &count);
    tell_of_lost_labels(labels, task_set, process_name);
    g_array_append_vals(set, of_task, (guint)count);
    if (labels->options->labels_services)
        append_service(labels, set, process_service(process, process_name),
                       stack_table_find(labels->stack_table, thread->cgroups, RECORD_CGROUPS));
    append_label(set, labels->profile, LABEL_PROCESS, *process_name ? process_name : NAME_UNKNOWN);
    append_label(set, labels->profile, LABEL_THREAD,
                 key->full_name ? profile_string(labels->profile, key->full_name) : kernel_name);
    append_id(set, labels->profile, LABEL_PID, thread->pid);
    /* A goroutine has no thread of its own. */
    if (thread->tid || *kernel_name)
        append_id(set, labels->profile, LABEL_TID, thread->tid);
    return profile_add_labels(labels->profile, (const struct label *)set->data, set->len);
}

static label_set_id find_thread(struct tally_labels *labels, const struct tally *tally)
{
    const struct thread_identity *thread = &tally->key.thread;
    struct process *process =
        thread->process
            ? process_table_watch(labels->code.processes, (pid_t)thread->pid, (int64_t)tally->value.first_ns)
            : NULL;
    const struct stack_entry *stack =
        stack_table_find(labels->stack_table, tally->key.user_stack, RECORD_USER_STACK);
    bool has_thread = process && tally->key.event != EVENT_TASKS;
    struct thread_key key = {*thread, has_thread ? full_name_of(labels, process, tally, stack) : 0,
                             stack ? stack->labels : 0};
    uint32_t number = interner_add(labels->keys, &key, sizeof(key));
    if (number == labels->sets->len)
        g_array_append_vals(labels->sets, &(label_set_id){label_thread(labels, process, &key)}, 1);
    return g_array_index(labels->sets, label_set_id, number);
}

label_set_id tally_labels_find(struct tally_labels *labels, const struct tally *tally)
{
    uint32_t event = tally->key.event;
    struct detail_key key = {tally->key.detail, event, find_thread(labels, tally)};
    const struct event_source *source = event_source_of(event);
    if (!tally->key.thread.process || !source->label || event == EVENT_LOCK)
        return key.thread;
    uint32_t number = interner_add(labels->keys, &key, sizeof(key));
    if (number == labels->sets->len) {
        label_set_id set = source->label(labels->profile, key.thread, &tally->key, labels->stack_table);
        g_array_append_val(labels->sets, set);
    }
    return g_array_index(labels->sets, label_set_id, number);
}
