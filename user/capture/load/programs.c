#include "capture/load/programs.h"

#include <bpf/bpf.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "capture/kernel/btf_subset.h"
#include "capture/kernel/builds.h"
#include "capture/kernel/permission.h"
#include "capture/kernel/skeleton.h"
#include "capture/kernel/undisturbed.h"
#include "capture/load/settings.h"
#include "capture/load/walkers.h"
#include "process/procfs.h"

#define MOST_BUCKET_BYTES_PER_ENTRY 32

#define THREAD_STATE_EVENTS (SCHEDULER_EVENTS | EVENT_BIT(EVENT_FAULTS) | EVENT_BIT(EVENT_DISK))

static bool has_process_targets(const volatile struct settings *settings)
{
    return settings->scope == SCOPE_PROCESSES;
}

static bool has_other_targets(const volatile struct settings *settings)
{
    return !has_process_targets(settings);
}

/* Those that every recording has, before its sources' own. */
static const struct source_program common_programs[] = {
    {"identify_mapped_file", .events = ALL_EVENTS},
    {"describe_kernel_address", ALL_EVENTS, .with = FEATURE_BIT(FEATURE_SNPRINTF)},
    {"print_kernel_address", ALL_EVENTS, .without = FEATURE_BIT(FEATURE_SNPRINTF)},
    {"locate_registers", ALL_EVENTS, .without = FEATURE_BIT(FEATURE_TYPED_TASKS)},
    {"adopt_targets", ALL_EVENTS, .is_needed = has_process_targets},
    {"on_task_free", ALL_EVENTS, .is_needed = has_process_targets},
    {"on_task_free", ALL_EVENTS, .is_needed = has_other_targets,
     .without = FEATURE_BIT(FEATURE_TASK_STORAGE)},
    {"on_task_exit", ALL_EVENTS, .is_needed = has_process_targets},
    {"identify_read_processes", .events = READ_EVENTS},
    {"list_targets", .events = EVENT_BIT(EVENT_TASKS) | GO_HEAP_EVENTS},
    {"on_new_task", .events = ALL_EVENTS},
    {0},
};

struct loaded_program {
    const struct source_program *row;
    struct bpf_program *program;
    struct bpf_link *link; /* to its tracepoint */
};

struct programs {
    struct capture_bpf *skeleton;
    const struct event_set *event_set;
    int types_fd; /* the part of the kernel's BTF that the programs name */
    char *types_path;
    struct walkers *walkers;
    GArray *loaded; /* struct loaded_program, in the order of attaching */
    struct bpf_link *probe_links[EVENT_CODES];
};

#define FOR_EACH_LOADED(each, programs)                                                                      \
    for (struct loaded_program *each = (struct loaded_program *)(programs)->loaded->data,                    \
                               *end = (each) + (programs)->loaded->len;                                      \
         (each) < end; (each)++)

/* NULL for a program that is attached in another way. */
static const char *tracepoint_of(const struct bpf_program *program)
{
    const char *section = bpf_program__section_name(program);
    bool is_tracepoint = g_str_has_prefix(section, "tp_btf/") || g_str_has_prefix(section, "raw_tp/");
    return is_tracepoint ? strchr(section, '/') + 1 : NULL;
}

static void choose_programs(struct programs *programs, const struct machine *machine,
                            const struct source_program *rows)
{
    uint32_t unused = machine_unused_features(machine);
    for (const struct source_program *row = rows; row->name; row++) {
        struct bpf_program *program = programs_find(programs, row->name);
        if (!(row->events & programs->event_set->codes) || row->with & unused || row->without & ~unused ||
            (row->is_needed && !row->is_needed(&programs->skeleton->rodata->settings)) ||
            (tracepoint_of(program) && !machine_has_tracepoint(machine, tracepoint_of(program))))
            continue;
        bpf_program__set_autoload(program, true);
        if (row->traits & PROGRAM_WALKS)
            walkers_serve(programs->walkers, program);
        g_array_append_vals(programs->loaded, &(struct loaded_program){.row = row, .program = program}, 1);
    }
}

static void size_common_maps(const struct source_setup *setup)
{
    const struct capture_bpf *skeleton = setup->skeleton;
    const struct limits *limits = setup->limits;
    bpf_map__set_max_entries(skeleton->maps.counts_a, limits->count_entries);
    bpf_map__set_max_entries(skeleton->maps.counts_b, limits->count_entries);
    bpf_map__set_max_entries(skeleton->maps.accounts, 2 * limits->accounts);
    bpf_map__set_max_entries(skeleton->maps.sent_ids, limits->sent_ids);
    bpf_map__set_max_entries(skeleton->maps.records, limits->record_ring_bytes);
    bpf_map__set_max_entries(skeleton->maps.raw_stacks, limits->raw_ring_bytes);
    bpf_map__set_max_entries(skeleton->maps.unwind_nodes, limits->unwind_nodes);
    if (bpf_map__type(skeleton->maps.threads) == BPF_MAP_TYPE_HASH &&
        setup->event_set->codes & THREAD_STATE_EVENTS)
        bpf_map__set_max_entries(skeleton->maps.threads, limits->threads);
    if (!setup->options->target.pid_count)
        return;
    bpf_map__set_max_entries(skeleton->maps.targets, limits->targets);
    bpf_map__set_max_entries(skeleton->maps.wanted, (uint32_t)setup->options->target.pid_count);
}

static bool configure(struct programs *programs, const struct source_setup *setup, GError **error)
{
    struct bpf_program *program;
    bpf_object__for_each_program(program, programs->skeleton->obj) bpf_program__set_autoload(program, false);
    if (!settings_fill(setup, error))
        return false;
    size_common_maps(setup);
    choose_programs(programs, setup->machine, common_programs);
    struct source_list list = event_sources_of(programs->event_set->codes);
    for (const struct event_source *const *source = list.sources; *source; source++) {
        if ((*source)->configure && !(*source)->configure(setup, error))
            return false;
        choose_programs(programs, setup->machine, (*source)->programs);
    }
    return true;
}

static bool open_object(struct programs *programs, const struct machine *machine, GError **error)
{
    /* Given a path, libbpf does not search the modules for missing types, which needs CAP_SYS_ADMIN. */
    programs->types_fd = memfd_create("types", MFD_CLOEXEC);
    programs->types_path = g_strdup_printf("/proc/self/fd/%d", programs->types_fd);
    programs->skeleton = programs->types_fd < 0
                             ? NULL
                             : builds_open_capture(machine_unused_features(machine), programs->types_path);
    if (!programs->skeleton)
        return fail_errno(error, "cannot open the BPF programs");
    return btf_subset_write(machine_btf(machine), bpf_object__btf(programs->skeleton->obj),
                            programs->types_fd, error);
}

/* Whether it ran, and returned nonzero. */
static bool run_request(const struct bpf_program *program)
{
    LIBBPF_OPTS(bpf_test_run_opts, run);
    return bpf_prog_test_run_opts(bpf_program__fd(program), &run) == 0 && run.retval;
}

/* libbpf has tried to lift the limit, if the kernel counts maps against it. */
static bool may_lack_lockable_memory(const struct programs *programs)
{
    struct rlimit limit;
    return !programs_use(programs, FEATURE_SNPRINTF) && getrlimit(RLIMIT_MEMLOCK, &limit) == 0 &&
           limit.rlim_cur != RLIM_INFINITY;
}

static bool load_object(struct programs *programs, GError **error)
{
    if (capture_bpf__load(programs->skeleton) == 0)
        return programs_use(programs, FEATURE_TYPED_TASKS) ||
               run_request(programs->skeleton->progs.locate_registers) ||
               fail(error, "cannot find where this kernel saves a thread's registers");
    if (errno == EPERM && may_lack_lockable_memory(programs))
        return fail(error, "cannot lock the memory of the BPF maps; before Linux 5.11 that takes "
                           "'ulimit -l unlimited' or CAP_SYS_RESOURCE");
    return fail_errno(error, "the kernel refused the BPF programs (HEARTH_DEBUG=1 shows its reasons)");
}

struct programs *programs_load(const struct machine *machine, const struct event_set *event_set,
                               const struct capture_options *options, const struct limits *limits,
                               GError **error)
{
    AUTO(programs) programs = g_new0(struct programs, 1);
    programs->event_set = event_set;
    programs->loaded = g_array_new(FALSE, FALSE, sizeof(struct loaded_program));
    if (!open_object(programs, machine, error))
        return NULL;
    struct capture_bpf *skeleton = programs->skeleton;
    programs->walkers = walkers_create(skeleton, programs->types_path, options->max_memory_bytes != 0);
    struct source_setup setup = {
        skeleton, (struct settings *)&skeleton->rodata->settings, machine, event_set, options, limits};
    return configure(programs, &setup, error) && load_object(programs, error) ? g_steal_pointer(&programs)
                                                                              : NULL;
}

void programs_destroy(struct programs *programs)
{
    if (!programs)
        return;
    FOR_EACH_LOADED(loaded, programs)
    bpf_link__destroy(loaded->link);
    for (size_t code = 0; code < EVENT_CODES; code++)
        bpf_link__destroy(programs->probe_links[code]);
    walkers_destroy(programs->walkers);
    capture_bpf__destroy(programs->skeleton);
    fd_close(&programs->types_fd);
    g_free(programs->types_path);
    g_array_unref(programs->loaded);
    g_free(programs);
}

struct capture_bpf *programs_skeleton(const struct programs *programs)
{
    return programs->skeleton;
}

struct bpf_program *programs_find(const struct programs *programs, const char *name)
{
    return bpf_object__find_program_by_name(programs->skeleton->obj, name);
}

struct walkers *programs_walkers(const struct programs *programs)
{
    return programs->walkers;
}

bool programs_use(const struct programs *programs, enum kernel_feature feature)
{
    return !(programs->skeleton->rodata->missing_features & FEATURE_BIT(feature));
}

static uint64_t switched_with(const struct source_program *row)
{
    return row->traits & PROGRAM_IS_DEAR ? DEAR_PROGRAMS : row->events;
}

bool programs_any_dear(const struct programs *programs)
{
    uint64_t events = 0;
    FOR_EACH_LOADED(loaded, programs)
    events |= switched_with(loaded->row);
    return events & DEAR_PROGRAMS;
}

bool programs_attach(struct programs *programs, uint64_t events, GError **error)
{
    FOR_EACH_LOADED(loaded, programs)
    {
        const char *tracepoint = tracepoint_of(loaded->program);
        if (!tracepoint)
            continue;
        bool stays =
            loaded->row->events == ALL_EVENTS || (loaded->link && loaded->row->traits & PROGRAM_STAYS);
        if (!stays && !(switched_with(loaded->row) & events))
            bpf_link__destroy(g_steal_pointer(&loaded->link));
        else if (!loaded->link && !(loaded->link = bpf_program__attach(loaded->program)))
            return fail_errno(error, "cannot attach to the tracepoint %s", tracepoint);
    }
    for (enum event_code code = 0; code < EVENT_CODES; code++) {
        const struct chosen_event *event = &programs->event_set->events[code];
        const struct event_source *source = event_source_of(code);
        struct bpf_link **link = &programs->probe_links[code];
        if (!(events & EVENT_BIT(code)))
            bpf_link__destroy(g_steal_pointer(link));
        else if (source->attach && !*link && !(*link = source->attach(programs->skeleton, event, code)))
            return fail_errno(error, "cannot attach %s%s", event->name,
                              code >= EVENT_FIRST_UPROBE ? permission_uprobe_advice(errno) : "");
    }
    return true;
}

/* Returns a descriptor, or -1 with errno. */
static int open_iterator(const struct bpf_program *program)
{
    AUTO_FD link = bpf_link_create(bpf_program__fd(program), 0, BPF_TRACE_ITER, NULL);
    return link < 0 ? -1 : bpf_iter_create(link);
}

GByteArray *programs_iterate(const struct bpf_program *program, GError **error)
{
    AUTO_FD iterator = open_iterator(program);
    g_autoptr(GByteArray) output = g_byte_array_new();
    /* Half the kernel's own buffer. It stops filling once it has what was asked for; were its buffer to
     * overflow, it would discard that task's record and run the program for the task again. */
    uint8_t buffer[16384];
    ssize_t size = -1;
    /* EAGAIN comes after a million tasks with nothing to say. */
    while (iterator >= 0 && (size = read(iterator, buffer, sizeof(buffer))) != 0) {
        if (size > 0)
            g_byte_array_append(output, buffer, (guint)size);
        else if (errno != EAGAIN && errno != EINTR)
            break;
    }
    if (size == 0)
        return g_steal_pointer(&output);
    error_set_errno(error, "cannot list the machine's threads");
    return NULL;
}

static bool visit_tasks(const struct programs *programs, const char *name, GError **error)
{
    g_autoptr(GByteArray) nothing = name ? programs_iterate(programs_find(programs, name), error) : NULL;
    return !name || nothing;
}

static void visit_under_way(const struct programs *programs, const struct source_under_way *under_way)
{
    if (!under_way || !under_way->before_end)
        return;
    int map_fd = bpf_object__find_map_fd_by_name(programs->skeleton->obj, under_way->map);
    int program_fd = bpf_program__fd(programs_find(programs, under_way->before_end));
    uint64_t keys[128];
    struct tally values[G_N_ELEMENTS(keys)];
    uint32_t cursor = 0;
    UNDISTURBED;
    for (bool more = true; more;) {
        uint32_t count = G_N_ELEMENTS(keys);
        more = bpf_map_lookup_batch(map_fd, &cursor, &cursor, keys, values, &count, NULL) == 0;
        if (!more && errno != ENOENT)
            return;
        for (uint32_t i = 0; i < count; i++) {
            LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &keys[i], .ctx_size_in = sizeof(*keys));
            bpf_prog_test_run_opts(program_fd, &run);
        }
    }
}

bool programs_prepare(const struct programs *programs, uint64_t starting, uint64_t ending, GError **error)
{
    struct source_list starters = event_sources_of(starting), enders = event_sources_of(ending);
    bool visited = true;
    for (size_t i = 0; visited && starters.sources[i]; i++)
        visited = visit_tasks(programs, starters.sources[i]->before_start, error);
    for (size_t i = 0; visited && enders.sources[i]; i++) {
        visited = visit_tasks(programs, enders.sources[i]->before_end, error);
        visit_under_way(programs, enders.sources[i]->under_way);
    }
    return visited;
}

/* An iterator stops as soon as it has the one byte that was asked for, and keeps the rest for the next read.
 */
static bool print_address(const struct bpf_program *printer, struct describe_request *request)
{
    AUTO_FD iterator = open_iterator(printer);
    if (iterator < 0 || read(iterator, request->text, 1) != 1)
        return false;
    ssize_t rest = read(iterator, request->text + 1, sizeof(request->text) - 2);
    request->text[1 + MAX(rest, 0)] = '\0';
    return rest > 0;
}

const char *programs_describe_address(uint64_t address, void *programs)
{
    struct capture_bpf *skeleton = programs_skeleton(programs);
    struct describe_request *request = &skeleton->bss->describe_request;
    request->address = address;
    bool is_described = programs_use(programs, FEATURE_SNPRINTF)
                            ? run_request(skeleton->progs.describe_kernel_address)
                            : print_address(skeleton->progs.print_kernel_address, request);
    return is_described ? request->text : NULL;
}

static struct bpf_prog_info program_info(const struct bpf_program *program)
{
    struct bpf_prog_info info;
    uint32_t size = sizeof(info);
    memset(&info, 0, sizeof(info));
    bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &size);
    return info;
}

uint64_t programs_skipped_runs(const struct programs *programs, enum event_code code,
                               enum program_trait trait)
{
    uint64_t skipped = 0;
    FOR_EACH_LOADED(loaded, programs)
    {
        if (loaded->row->traits & trait && loaded->row->events & EVENT_BIT(code))
            skipped += program_info(loaded->program).recursion_misses;
    }
    return skipped;
}

const char *programs_event_name(const struct programs *programs, enum event_code code)
{
    return programs->event_set->events[code].name;
}

uint64_t programs_run_ns(const struct programs *programs, uint64_t events)
{
    uint64_t run_ns = 0;
    FOR_EACH_LOADED(loaded, programs)
    {
        /* An iterator runs in hearth's own threads, and is in their time. */
        bool is_iterator = g_str_has_prefix(bpf_program__section_name(loaded->program), "iter/");
        if (!is_iterator &&
            (loaded->row->events == ALL_EVENTS ? !events : switched_with(loaded->row) & events))
            run_ns += program_info(loaded->program).run_time_ns;
    }
    return run_ns;
}

int64_t programs_map_bytes(const struct programs *programs)
{
    int64_t bytes = 0;
    struct bpf_map *map;
    bpf_object__for_each_map(map, programs->skeleton->obj)
    {
        /* Before Linux 6.4 the kernel states the size that a map would have if it were full. */
        bool is_counted_apart = map == programs->skeleton->maps.unwind_nodes;
        bytes += is_counted_apart ? (int64_t)bpf_map__max_entries(map) * MOST_BUCKET_BYTES_PER_ENTRY
                                  : (int64_t)procfs_read_descriptor_field(bpf_map__fd(map), "memlock");
    }
    return bytes;
}
