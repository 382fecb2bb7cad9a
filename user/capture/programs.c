#include "capture/programs.h"

#include <bpf/bpf.h>
#include <stdio.h>
#include <sys/mman.h>

#include "capture/btf_subset.h"
#include "capture/settings.h"
#include "capture/skeleton.h"
#include "process/procfs.h"

#define ALL_EVENTS UINT64_MAX
#define COUNTER_EVENTS                                                                                       \
    (EVENT_BIT(EVENT_LLC_MISSES) | EVENT_BIT(EVENT_STALLS) | EVENT_BIT(EVENT_CYCLES) |                       \
     EVENT_BIT(EVENT_INSTRUCTIONS))
#define UPROBE_EVENTS (ALL_EVENTS << EVENT_FIRST_UPROBE)
#define TRACEPOINT(slot)                                                                                     \
    {                                                                                                        \
        "on_tracepoint_" #slot, EVENT_BIT(EVENT_FIRST_TRACEPOINT + (slot)), .skips_lose = true               \
    }

enum condition {
    ALWAYS,
    FOR_PROCESS_TARGETS,
    WITHOUT_SCHED_EXIT,
};

/* In the order of attaching: what ends a wait or an I/O comes before what begins it. A program whose
 * tracepoint the kernel lacks is left out. */
static const struct source {
    const char *program;
    uint64_t events; /* any of these needs it */
    enum condition condition;
    bool skips_lose; /* a skipped run may have been an occurrence */
} sources[] = {
    {"identify_mapped_file", .events = ALL_EVENTS},
    {"describe_kernel_address", .events = ALL_EVENTS},
    {"adopt_targets", ALL_EVENTS, .condition = FOR_PROCESS_TARGETS},
    {"on_task_free", ALL_EVENTS, .condition = FOR_PROCESS_TARGETS},
    {"on_task_exit", ALL_EVENTS, .condition = FOR_PROCESS_TARGETS},
    {"on_new_task", .events = ALL_EVENTS},
    {"make_thread_states", .events = SCHEDULER_EVENTS},
    {"on_cpu_tick", .events = EVENT_BIT(EVENT_CPU)},
    {"on_counter_overflow", .events = COUNTER_EVENTS},
    {"scan_sleepers", .events = WAIT_EVENTS},
    {"recheck_sleepers", .events = WAIT_EVENTS},
    {"on_scheduler_exit", .events = WAIT_EVENTS},
    {"on_waiting_call_exit", WAIT_EVENTS, .condition = WITHOUT_SCHED_EXIT},
    {"on_waking", .events = WAIT_EVENTS},
    {"on_switch", .events = SCHEDULER_EVENTS},
    {"scan_faults", .events = EVENT_BIT(EVENT_FAULTS)},
    {"on_faulting_task_exit", .events = EVENT_BIT(EVENT_FAULTS)},
    {"on_memory_change", .events = EVENT_BIT(EVENT_FAULTS)},
    {"on_fault_start", .events = EVENT_BIT(EVENT_FAULTS)},
    {"on_fault_end", .events = EVENT_BIT(EVENT_FAULTS)},
    {"on_request_complete", .events = EVENT_BIT(EVENT_DISK)},
    {"on_bio_complete", .events = EVENT_BIT(EVENT_DISK)},
    {"on_bio_remap", .events = EVENT_BIT(EVENT_DISK)},
    {"on_bio_queue", EVENT_BIT(EVENT_DISK), .skips_lose = true},
    {"on_connect_outcome", .events = EVENT_BIT(EVENT_TCP_CONNECT)},
    {"on_connect", .events = EVENT_BIT(EVENT_TCP_CONNECT)},
    {"on_socket_call_exit", TRANSFER_EVENTS, .skips_lose = true},
    {"on_socket_send", .events = EVENT_BIT(EVENT_TCP_SEND)},
    {"on_socket_receive", .events = EVENT_BIT(EVENT_TCP_RECEIVE)},
    TRACEPOINT(0),
    TRACEPOINT(1),
    TRACEPOINT(2),
    TRACEPOINT(3),
    TRACEPOINT(4),
    TRACEPOINT(5),
    TRACEPOINT(6),
    TRACEPOINT(7),
    {"on_uprobe", .events = UPROBE_EVENTS},
};

struct programs {
    struct capture_bpf *skeleton;
    const struct choice *choice;
    struct bpf_program *loaded[G_N_ELEMENTS(sources)];
    struct bpf_link *links[G_N_ELEMENTS(sources)];
    struct bpf_link *probe_links[EVENT_CODES];
};

/* NULL for a program of another kind. */
static const char *tracepoint_of(const struct bpf_program *program)
{
    const char *section = bpf_program__section_name(program);
    return g_str_has_prefix(section, "tp_btf/") ? section + strlen("tp_btf/") : NULL;
}

static void choose_programs(struct programs *programs, const struct machine *machine)
{
    const volatile struct settings *settings = &programs->skeleton->rodata->settings;
    for (size_t i = 0; i < G_N_ELEMENTS(sources); i++) {
        struct bpf_program *program =
            bpf_object__find_program_by_name(programs->skeleton->obj, sources[i].program);
        bool needed = sources[i].events & programs->choice->codes &&
                      (sources[i].condition != FOR_PROCESS_TARGETS || settings->scope == SCOPE_PROCESSES) &&
                      (sources[i].condition != WITHOUT_SCHED_EXIT || !settings->has_sched_exit) &&
                      (!tracepoint_of(program) || machine_has_tracepoint(machine, tracepoint_of(program)));
        bpf_program__set_autoload(program, needed);
        programs->loaded[i] = needed ? program : NULL;
    }
}

static void size_maps(struct programs *programs, const struct capture_options *options,
                      const struct limits *limits)
{
    struct capture_bpf *skeleton = programs->skeleton;
    const struct choice *choice = programs->choice;
    const struct {
        struct bpf_map *map;
        uint32_t entries;
        bool needed;
    } sizes[] = {
        {skeleton->maps.counts_a, limits->count_entries, true},
        {skeleton->maps.counts_b, limits->count_entries, true},
        {skeleton->maps.known_ids, limits->known_ids, true},
        {skeleton->maps.records, limits->record_ring_bytes, true},
        {skeleton->maps.raw_stacks, limits->raw_ring_bytes, true},
        {skeleton->maps.unwind_nodes, limits->unwind_nodes, true},
        {skeleton->maps.targets, limits->targets, options->target.pid_count > 0},
        {skeleton->maps.wanted, (uint32_t)options->target.pid_count, options->target.pid_count > 0},
        {skeleton->maps.longest_waits, limits->in_flight, settings_lists_waits(options, choice)},
        {skeleton->maps.memory_seen, limits->in_flight, choice_has(choice, EVENT_FAULTS)},
        {skeleton->maps.disk_in_flight, limits->disk_in_flight, choice_has(choice, EVENT_DISK)},
        {skeleton->maps.connects_in_flight, limits->in_flight, choice_has(choice, EVENT_TCP_CONNECT)},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
        if (sizes[i].needed)
            bpf_map__set_max_entries(sizes[i].map, sizes[i].entries);
    }
}

static bool open_and_load(struct programs *programs, const struct machine *machine,
                          const struct capture_options *options, const struct limits *limits, GError **error)
{
    /* Given a path, libbpf does not search the modules for missing types, which needs CAP_SYS_ADMIN. */
    AUTO_FD types = memfd_create("types", MFD_CLOEXEC);
    g_autofree char *types_path = g_strdup_printf("/proc/self/fd/%d", types);
    LIBBPF_OPTS(bpf_object_open_opts, open_options, .btf_custom_path = types_path);
    programs->skeleton = types < 0 ? NULL : capture_bpf__open_opts(&open_options);
    if (!programs->skeleton)
        return fail_errno(error, "cannot open the BPF programs");
    if (!btf_subset_write(machine_btf(machine), bpf_object__btf(programs->skeleton->obj), types, error) ||
        !settings_fill((struct settings *)&programs->skeleton->rodata->settings, machine, programs->choice,
                       options, limits, error))
        return false;
    choose_programs(programs, machine);
    size_maps(programs, options, limits);
    if (capture_bpf__load(programs->skeleton) == 0)
        return true;
    if (errno == EPERM)
        return fail(error,
                    "the kernel does not allow BPF here: CAP_BPF and CAP_PERFMON must hold outside any user "
                    "namespace, and neither seccomp nor lockdown may forbid it");
    return fail_errno(error, "the kernel refused the BPF programs (HEARTH_DEBUG=1 shows its reasons)");
}

struct programs *programs_load(const struct machine *machine, const struct choice *choice,
                               const struct capture_options *options, const struct limits *limits,
                               GError **error)
{
    struct programs *programs = g_new0(struct programs, 1);
    programs->choice = choice;
    if (open_and_load(programs, machine, options, limits, error))
        return programs;
    programs_destroy(programs);
    return NULL;
}

void programs_destroy(struct programs *programs)
{
    if (!programs)
        return;
    for (size_t i = 0; i < G_N_ELEMENTS(sources); i++)
        bpf_link__destroy(programs->links[i]);
    for (size_t code = 0; code < EVENT_CODES; code++)
        bpf_link__destroy(programs->probe_links[code]);
    capture_bpf__destroy(programs->skeleton);
    g_free(programs);
}

struct capture_bpf *programs_skeleton(const struct programs *programs)
{
    return programs->skeleton;
}

static struct bpf_link *attach_probe(const struct programs *programs, enum event_code code)
{
    const struct chosen_event *event = &programs->choice->events[code];
    if (code >= EVENT_FIRST_UPROBE) {
        LIBBPF_OPTS(bpf_uprobe_opts, options, .bpf_cookie = code);
        return bpf_program__attach_uprobe_opts(programs->skeleton->progs.on_uprobe, -1, event->probe,
                                               event->file_offset, &options);
    }
    size_t i = 0;
    while (sources[i].events != EVENT_BIT(code))
        i++;
    return bpf_program__attach_raw_tracepoint(programs->loaded[i], event->probe);
}

bool programs_attach(struct programs *programs, uint64_t events, GError **error)
{
    for (size_t i = 0; i < G_N_ELEMENTS(sources); i++) {
        const struct bpf_program *program = programs->loaded[i];
        if (!program || !tracepoint_of(program))
            continue;
        if (sources[i].events != ALL_EVENTS && !(sources[i].events & events))
            bpf_link__destroy(g_steal_pointer(&programs->links[i]));
        else if (!programs->links[i] && !(programs->links[i] = bpf_program__attach(program)))
            return fail_errno(error, "cannot attach to the tracepoint %s", tracepoint_of(program));
    }
    for (enum event_code code = EVENT_FIRST_TRACEPOINT; code < EVENT_CODES; code++) {
        if (!(events & EVENT_BIT(code)))
            bpf_link__destroy(g_steal_pointer(&programs->probe_links[code]));
        else if (!programs->probe_links[code] &&
                 !(programs->probe_links[code] = attach_probe(programs, code)))
            return fail_errno(error, "cannot attach %s", programs->choice->events[code].name);
    }
    return true;
}

GByteArray *programs_iterate(const struct bpf_program *program, GError **error)
{
    AUTO_FD link = bpf_link_create(bpf_program__fd(program), 0, BPF_TRACE_ITER, NULL);
    AUTO_FD iterator = link < 0 ? -1 : bpf_iter_create(link);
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

bool programs_visit_tasks(const struct bpf_program *program, GError **error)
{
    g_autoptr(GByteArray) nothing = programs_iterate(program, error);
    return nothing != NULL;
}

const char *programs_describe_address(uint64_t address, void *programs)
{
    struct capture_bpf *skeleton = programs_skeleton(programs);
    LIBBPF_OPTS(bpf_test_run_opts, run);
    skeleton->bss->describe_request.address = address;
    bool ran = bpf_prog_test_run_opts(bpf_program__fd(skeleton->progs.describe_kernel_address), &run) == 0;
    return ran && run.retval ? skeleton->bss->describe_request.text : NULL;
}

static struct bpf_prog_info program_info(const struct bpf_program *program)
{
    struct bpf_prog_info info;
    uint32_t size = sizeof(info);
    memset(&info, 0, sizeof(info));
    if (program)
        bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &size);
    return info;
}

uint64_t programs_skipped_runs(const struct programs *programs, enum event_code code)
{
    uint64_t skipped = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(sources); i++) {
        if (sources[i].skips_lose && sources[i].events & EVENT_BIT(code))
            skipped += program_info(programs->loaded[i]).recursion_misses;
    }
    return skipped;
}

const char *programs_event_name(const struct programs *programs, enum event_code code)
{
    return programs->choice->events[code].name;
}

uint64_t programs_run_ns(const struct programs *programs)
{
    uint64_t run_ns = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(sources); i++)
        run_ns += program_info(programs->loaded[i]).run_time_ns;
    return run_ns;
}

int64_t programs_map_bytes(const struct programs *programs)
{
    int64_t bytes = 0;
    struct bpf_map *map;
    bpf_object__for_each_map(map, programs->skeleton->obj)
    {
        g_autofree char *path = g_strdup_printf("/proc/self/fdinfo/%d", bpf_map__fd(map));
        g_autofree char *text = NULL;
        const char *field = g_file_get_contents(path, &text, NULL, NULL) ? strstr(text, "memlock:") : NULL;
        if (field)
            bytes += g_ascii_strtoll(field + strlen("memlock:"), NULL, 10);
    }
    return bytes;
}
