#include "capture/assemble/readings.h"

#include "base/clock.h"
#include "capture/kernel/skeleton.h"
#include "capture/kernel/undisturbed.h"
#include "process/members.h"

#define AGENT_INTERVAL_NS NS_PER_S
#define RECORD_INTERVAL_NS (200 * NS_PER_MS)
/* While probes wait to be told of a runtime that is starting. */
#define HURRIED_INTERVAL_NS (10 * NS_PER_MS)

struct read_process {
    struct tally identity; /* as the programs would label its samples; zero until it has been a target */
    bool is_target;
    bool is_asked_for;
    uint64_t probed; /* the events for which it has had probes */
};

struct readings {
    const struct capture_options *options;
    uint64_t events; /* 0 once the last window has ended */
    struct capture_bpf *skeleton;
    const struct code_view *code;
    const struct placer *placer;
    GHashTable *processes; /* from struct process to struct read_process */
    int64_t started_ns;
    int64_t due_ns;
};

struct destination {
    struct profile_builder *builder;
    const struct tally *identity;
    uint64_t events; /* other readings are dropped */
};

struct readings *readings_create(const struct capture_options *options, uint64_t events,
                                 const struct programs *programs, const struct code_view *code,
                                 const struct placer *placer)
{
    struct readings *readings = g_new(struct readings, 1);
    *readings = (struct readings){
        .options = options,
        .events = events & READ_EVENTS,
        .skeleton = programs_skeleton(programs),
        .code = code,
        .placer = placer,
        .processes = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .due_ns = INT64_MAX,
    };
    return readings;
}

void readings_destroy(struct readings *readings)
{
    if (!readings)
        return;
    g_hash_table_unref(readings->processes);
    g_free(readings);
}

static struct read_process *get_process(struct readings *readings, struct process *process)
{
    struct read_process *known = g_hash_table_lookup(readings->processes, process);
    if (!known) {
        known = g_new0(struct read_process, 1);
        g_hash_table_insert(readings->processes, process, known);
    }
    if (!process->ended_ns)
        known->probed |= placer_events_in(readings->placer, process->pid) & READ_EVENTS;
    return known;
}

static void ask_for(const struct readings *readings, const GPtrArray *processes, bool is_wanted)
{
    const struct bpf_map *map = readings->skeleton->maps.read_processes;
    UNDISTURBED;
    for (guint i = 0; i < processes->len; i++) {
        const pid_t *pid = &((const struct process *)processes->pdata[i])->pid;
        if (is_wanted)
            bpf_map__update_elem(map, pid, sizeof(*pid), &(uint8_t){1}, 1, BPF_ANY);
        else
            bpf_map__delete_elem(map, pid, sizeof(*pid), 0);
    }
}

/* A process that was found before the report of its exec is known twice, and both lead to the same memory. */
static void drop_doubles(struct readings *readings, uint64_t process_id)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, readings->processes);
    for (void *key, *value; g_hash_table_iter_next(&iterator, &key, &value);) {
        struct read_process *known = value;
        if (((const struct process *)key)->ended_ns && known->identity.key.thread.process == process_id)
            known->identity = (struct tally){0};
    }
}

/* Only the kernel knows a process's cgroups as samples name them, and whether it is a target. */
static void identify(struct readings *readings, const GPtrArray *processes)
{
    ask_for(readings, processes, true);
    g_autoptr(GByteArray) found = programs_iterate(readings->skeleton->progs.identify_read_processes, NULL);
    ask_for(readings, processes, false);
    for (guint i = 0; found && i < processes->len; i++) {
        const struct process *process = processes->pdata[i];
        struct read_process *known = g_hash_table_lookup(readings->processes, process);
        const struct tally *tally = (const void *)found->data, *end = tally + found->len / sizeof(*tally);
        while (tally < end && tally->key.thread.pid != (uint32_t)process->pid)
            tally++;
        if (tally < end && !known->is_asked_for)
            drop_doubles(readings, tally->key.thread.process);
        known->is_asked_for = true;
        if (tally < end)
            known->identity = *tally;
        /* One that has just ended keeps what it was. */
        known->is_target = tally < end || (known->is_target && !process_still_runs(process));
        known->identity.key.thread.tid = 0;
    }
}

/* Where no stacks are taken, nothing else leads to the processes that were there, or that join a cgroup. */
static void find_unsampled(const struct readings *readings)
{
    const struct capture_target *target = &readings->options->target;
    bool is_first = readings->due_ns == readings->started_ns;
    if (target->pid_count || readings->skeleton->rodata->settings.events & EVENT_BIT(EVENT_CPU) ||
        (!is_first && !target->cgroup_path))
        return;
    g_autoptr(GArray) pids = members_list_all(target->cgroup_path);
    for (guint i = 0; i < pids->len; i++) {
        struct process *process = process_table_watch(readings->code->processes,
                                                      g_array_index(pids, pid_t, i), clock_monotonic_ns());
        runtimes_look_for_read(readings->code->runtimes, process);
        process_table_keep_to_pool(readings->code->processes);
    }
}

void readings_prepare(struct readings *readings, bool ends_window)
{
    if (!readings->events)
        return;
    g_autoptr(GPtrArray) processes = runtimes_list_read(readings->code->runtimes),
                         unknown = g_ptr_array_new();
    for (guint i = 0; i < processes->len; i++) {
        struct process *process = processes->pdata[i];
        if ((!get_process(readings, process)->is_asked_for || ends_window) && !process->ended_ns)
            g_ptr_array_add(unknown, process);
    }
    if (unknown->len)
        identify(readings, unknown);
    /* Last, so that the reports of their forks and execs are in before they are first read. */
    if (ends_window || readings->due_ns == readings->started_ns)
        find_unsampled(readings);
}

static void take_reading(const struct reading *reading, void *data)
{
    const struct destination *destination = data;
    if (destination->events & EVENT_BIT(reading->event))
        profile_builder_add_reading(destination->builder, destination->identity, reading);
}

static struct reading_request make_request(const struct readings *readings, const struct process *process,
                                           const struct read_process *known, struct destination *destination)
{
    return (struct reading_request){
        .events = readings->events,
        .probed = known->probed,
        .process_id = destination->identity->key.thread.process,
        .is_new = process->since_ns > readings->started_ns,
        .profile = profile_builder_profile(destination->builder),
        .take = take_reading,
        .data = destination,
    };
}

void readings_look(struct readings *readings, struct profile_builder *builder, bool ends_window, bool is_last)
{
    uint64_t counted = readings->skeleton->bss->controls.events;
    bool is_first = readings->due_ns == readings->started_ns, is_hurried = false;
    readings->due_ns =
        clock_monotonic_ns() + (readings->options->continuous ? AGENT_INTERVAL_NS : RECORD_INTERVAL_NS);
    /* Between the end of counting and its drain, probes count nothing that counters could be checked by. */
    if (!readings->events || (!counted && !ends_window && !is_first))
        return;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, readings->processes);
    for (void *key, *value; g_hash_table_iter_next(&iterator, &key, &value);) {
        struct process *process = key;
        const struct read_process *known = value;
        if (!known->identity.key.thread.process)
            continue;
        /* The agent may record alloc in slices, which it then scales. */
        uint64_t events = counted ? counted : readings->events;
        struct destination destination = {builder, &known->identity, known->is_target ? events : 0};
        struct reading_request request = make_request(readings, process, known, &destination);
        request.ends_window = ends_window;
        request.is_last = is_last || process->ended_ns;
        is_hurried |= runtimes_read(readings->code->runtimes, process, &request) && known->probed;
    }
    if (is_hurried)
        readings->due_ns = clock_monotonic_ns() + HURRIED_INTERVAL_NS;
    if (is_last)
        readings->events = 0;
}

void readings_start(struct readings *readings, struct profile_builder *builder)
{
    readings->due_ns = readings->started_ns = clock_monotonic_ns();
    /* The agent's first look is left to the worker, which may wait for a target. */
    if (readings->options->continuous || !readings->events)
        return;
    find_unsampled(readings);
    readings_prepare(readings, false);
    readings_look(readings, builder, false, false);
}

int64_t readings_due_ns(const struct readings *readings)
{
    return readings->events ? readings->due_ns : INT64_MAX;
}

void readings_note_mapping(struct readings *readings, const char *path)
{
    if (readings->started_ns && path && runtimes_are_read_from(path))
        readings->due_ns = MIN(readings->due_ns, clock_monotonic_ns());
}

void readings_forget_process(struct readings *readings, const struct process *process)
{
    g_hash_table_remove(readings->processes, process);
}

void readings_add_note(struct readings *readings, struct profile_builder *builder,
                       const struct record *record)
{
    struct reader note = reader_over(record->body, record->size);
    const struct tally *identity = (const void *)reader_bytes(&note, sizeof(*identity));
    if (!identity || !readings->events)
        return;
    struct process *process = process_table_watch(readings->code->processes, (pid_t)identity->key.thread.pid,
                                                  (int64_t)identity->value.first_ns);
    struct read_process *known = get_process(readings, process);
    known->probed |= EVENT_BIT(identity->key.event);
    struct destination destination = {builder, identity, readings->events};
    struct reading_request request = make_request(readings, process, known, &destination);
    runtimes_read_note(readings->code->runtimes, process, note, &request);
}
