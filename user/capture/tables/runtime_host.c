#include "capture/tables/runtime_host.h"

#include "capture/kernel/skeleton.h"
#include "capture/kernel/undisturbed.h"

struct capture_host {
    struct runtime_host base;
    struct code_tables *tables;
    const struct programs *programs;
};

static const struct capture_host *capture_of(const struct runtime_host *host)
{
    return (const struct capture_host *)host;
}

static struct object_file *load_file(const struct runtime_host *host, struct process *process,
                                     const struct mapping *mapping)
{
    struct code_tables *tables = capture_of(host)->tables;
    struct code_file *file = code_tables_for_mapping(tables, process->pid, mapping);
    return file ? code_tables_open_object(tables, host->processes, file, process) : NULL;
}

static const struct interpreter_layout *find_interpreter(const struct runtime_host *host,
                                                         struct process *process,
                                                         const struct mapping *mapping, bool may_load)
{
    if (!mapping->file || (!may_load && !mapping->file->code_number))
        return NULL;
    const struct code_file *file = code_tables_for_mapping(capture_of(host)->tables, process->pid, mapping);
    return file ? file->interpreter : NULL;
}

static void request_walker(const struct runtime_host *host, enum walker walker)
{
    walkers_request(programs_walkers(capture_of(host)->programs), walker);
}

static int publish(const struct runtime_host *host, const char *name, const void *key, size_t key_size,
                   const void *value, size_t value_size)
{
    const struct bpf_map *map =
        bpf_object__find_map_by_name(programs_skeleton(capture_of(host)->programs)->obj, name);
    g_assert(map);
    UNDISTURBED;
    return value ? -bpf_map__update_elem(map, key, key_size, value, value_size, BPF_ANY)
                 : -bpf_map__delete_elem(map, key, key_size, 0);
}

struct runtime_host *runtime_host_create(struct code_tables *tables, struct process_table *processes,
                                         const struct programs *programs,
                                         const struct capture_options *options, struct memory_budget *memory)
{
    uint64_t events = programs_skeleton(programs)->rodata->settings.events;
    struct capture_host *host = g_new(struct capture_host, 1);
    host->base = (struct runtime_host){
        .processes = processes,
        .continuous = options->continuous,
        .java_perf_map = options->java_perf_map,
        .read_events = events & READ_EVENTS,
        .probed_events = event_sources_probed(events, options),
        .name_pool = &memory->pools[MEMORY_JVM_NAMES],
        .perf_map_pool = &memory->pools[MEMORY_PERF_MAPS],
        .load_file = load_file,
        .find_interpreter = find_interpreter,
        .request_walker = request_walker,
        .publish = publish,
    };
    host->tables = tables;
    host->programs = programs;
    return &host->base;
}
