#include "capture/collector.h"

#include "base/clock.h"
#include "base/notice.h"
#include "capture/assembler.h"
#include "capture/process_labels.h"
#include "capture/skeleton.h"
#include "capture/sleepers.h"
#include "capture/warm_up.h"

#define YOUNGEST_WALKED_WAIT_NS (20 * NS_PER_MS)
#define YOUNGEST_WALKED_LAST_WAIT_NS NS_PER_MS
/* Tallies that come through the ring wait for a drain, so that the stacks they refer to have arrived. */
#define MAX_WAITING_TALLIES 4096

struct collector {
    const struct capture_options *options;
    const struct choice *choice;
    struct programs *programs;
    struct capture_bpf *skeleton;
    struct inbox *inbox;
    struct cpus *cpus;
    struct count_maps count_maps;

    struct code_view code;
    struct generated *generated;
    struct namer *namer;
    struct known *known;
    struct assembler *assembler;

    GArray *tallies;
    GArray *waits;
    bool map_is_filling;
    bool told_of_untracked;
    int64_t window_start_ns;
    _Atomic int64_t stopped_ns;
    int64_t unix_offset_ns; /* from the monotonic clock */
    _Atomic int64_t occurrences;
};

static void forget_process(struct process *process, void *data)
{
    struct collector *collector = data;
    generated_forget_process(collector->generated, process);
    java_forget_process(collector->code.java, process);
    process_labels_forget(process);
}

static void begin_profile(struct collector *collector)
{
    collector->assembler = assembler_create(collector->options, collector->choice, &collector->code,
                                            collector->known, namer_dictionary(collector->namer));
    collector->skeleton->bss->controls.long_wait_ns =
        assembler_add_wait(collector->assembler, &(struct tally){0});
}

static bool create_parts(struct collector *collector, const struct limits *limits, GError **error)
{
    const struct capture_options *options = collector->options;
    struct code_view *code = &collector->code;
    code->tables = code_tables_create(collector->skeleton, limits, error);
    if (!code->tables)
        return false;
    code->processes = process_table_create(&(struct process_table_options){
        .watch_all = options->target.scope == CAPTURE_MACHINE,
        .keep_unwatched = options->target.scope == CAPTURE_CGROUP,
        .on_forget = forget_process,
        .data = collector,
    });
    code->java =
        java_create(code->tables, code->processes, bpf_map__fd(collector->skeleton->maps.layouts), options);
    collector->generated = generated_create(code->java, !options->continuous);
    collector->namer = namer_create(code, collector->generated, error);
    if (!collector->namer)
        return false;
    collector->known =
        known_create(code, collector->namer, bpf_map__fd(collector->skeleton->maps.known_ids), limits);
    begin_profile(collector);
    return true;
}

struct collector *collector_create(const struct capture_options *options, const struct choice *choice,
                                   const struct limits *limits, struct programs *programs,
                                   struct inbox *inbox, struct cpus *cpus, GError **error)
{
    struct collector *collector = g_new(struct collector, 1);
    *collector = (struct collector){
        .options = options,
        .choice = choice,
        .programs = programs,
        .skeleton = programs_skeleton(programs),
        .inbox = inbox,
        .cpus = cpus,
        .count_maps.skeleton = programs_skeleton(programs),
        .tallies = g_array_new(FALSE, FALSE, sizeof(struct tally)),
        .waits = g_array_new(FALSE, FALSE, sizeof(struct tally)),
    };
    if (create_parts(collector, limits, error))
        return collector;
    collector_destroy(collector);
    return NULL;
}

void collector_destroy(struct collector *collector)
{
    if (!collector)
        return;
    process_table_destroy(collector->code.processes);
    assembler_destroy(collector->assembler);
    known_destroy(collector->known);
    namer_destroy(collector->namer);
    generated_destroy(collector->generated);
    java_destroy(collector->code.java);
    code_tables_destroy(collector->code.tables);
    g_array_unref(collector->tallies);
    g_array_unref(collector->waits);
    g_free(collector);
}

void collector_warm_up(struct collector *collector)
{
    const struct capture_target *target = &collector->options->target;
    if (target->scope == CAPTURE_COMMAND) {
        process_table_watch(collector->code.processes, target->pids[0], 0);
        warm_up_program(collector->code.tables, target->program);
    } else {
        warm_up_processes(collector->code.tables, collector->code.processes, target->pids, target->pid_count);
        for (size_t i = 0; i < target->pid_count; i++)
            java_warm_up(collector->code.java, process_table_watch(collector->code.processes, target->pids[i],
                                                                   clock_monotonic_ns()));
    }
    if (!target->pid_count && !collector->options->continuous)
        warm_up_running(collector->code.processes, target->cgroup_path);
}

static void apply_change(struct collector *collector, const struct change *change)
{
    struct process_table *table = collector->code.processes;
    struct process *process;
    switch (change->kind) {
    case CHANGE_FORK:
        process_table_fork(table, change->parent_pid, change->pid, change->report.time_ns);
        break;
    case CHANGE_EXEC:
        process = process_table_exec(table, change->pid, change->report.time_ns);
        /* By its first count, a short process would be gone. */
        if (process && process->watched && process_still_runs(process))
            process_labels(collector->options, table, process, change->text);
        break;
    case CHANGE_MAP:
        process = process_table_map(table, change->pid, &change->report);
        if (process && process->watched)
            java_note_mapping(collector->code.java, process, &change->report);
        break;
    case CHANGE_EXIT:
        process_table_exit(table, change->pid, change->report.time_ns);
        break;
    case CHANGE_LOST:
        process_table_reports_lost(table);
        break;
    }
}

static void apply_record(struct collector *collector, const struct record *record)
{
    if (record->header.kind == RECORD_MAP_FILLING)
        collector->map_is_filling = true;
    else if (record->header.kind == RECORD_TALLY)
        g_array_append_vals(collector->tallies, record->body, 1);
    else if (record->header.kind == RECORD_WAIT)
        g_array_append_vals(collector->waits, record->body, 1);
    else
        known_add_record(collector->known, record);
}

static void refresh_cpus(struct collector *collector)
{
    if (cpus_refresh(collector->cpus))
        process_table_reports_lost(collector->code.processes);
}

static void apply_batch(struct collector *collector, bool flush)
{
    struct batch batch = inbox_take(collector->inbox, flush);
    if (batch.cpus_changed)
        refresh_cpus(collector);
    for (guint i = 0; i < batch.changes->len; i++)
        apply_change(collector, batch.changes->pdata[i]);
    /* Tables before names: until a table is there, every sample that needs it costs a copy of its stack. */
    for (guint i = 0; i < batch.records->len; i++) {
        const struct record *record = batch.records->pdata[i];
        if (record->header.kind == RECORD_RAW_STACK)
            known_answer_raw_stack(collector->known, record);
    }
    for (guint i = 0; i < batch.records->len; i++)
        apply_record(collector, batch.records->pdata[i]);
    batch_clear(&batch);
}

static void assemble(struct collector *collector)
{
    for (guint i = 0; i < collector->tallies->len; i++) {
        const struct tally *tally = &g_array_index(collector->tallies, struct tally, i);
        assembler_add(collector->assembler, tally);
        collector->occurrences += (int64_t)tally->value.count;
    }
    for (guint i = 0; i < collector->waits->len; i++)
        collector->skeleton->bss->controls.long_wait_ns =
            assembler_add_wait(collector->assembler, &g_array_index(collector->waits, struct tally, i));
    g_array_set_size(collector->tallies, 0);
    g_array_set_size(collector->waits, 0);
}

/* Every stack that the drained counts refer to was sent before the maps were swapped. */
static bool drain(struct collector *collector, GError **error)
{
    collector->map_is_filling = false;
    if (!count_maps_drain(&collector->count_maps, collector->tallies, error))
        return false;
    apply_batch(collector, true);
    assemble(collector);
    return true;
}

bool collector_work(struct collector *collector, GError **error)
{
    apply_batch(collector, false);
    bool due =
        collector->map_is_filling || collector->tallies->len + collector->waits->len > MAX_WAITING_TALLIES;
    return !due || drain(collector, error);
}

static bool charge_sleepers(struct collector *collector, bool last, GError **error)
{
    volatile struct controls *controls = &collector->skeleton->bss->controls;
    if (!(controls->events & WAIT_EVENTS))
        return true;
    /* The walks will need to know the processes, and there must be no delay between the scan and them. */
    apply_batch(collector, true);
    controls->youngest_walked_ns = last ? YOUNGEST_WALKED_LAST_WAIT_NS : YOUNGEST_WALKED_WAIT_NS;
    g_autoptr(GByteArray) scan = sleepers_scan(collector->skeleton, error);
    if (last)
        controls->events = 0;
    if (!scan || !sleepers_walk(scan, collector->skeleton, &collector->code, collector->known, error))
        return false;
    sleepers_tally(scan, collector->known, last, collector->tallies, collector->waits);
    return true;
}

void collector_start(struct collector *collector)
{
    collector->window_start_ns = clock_monotonic_ns();
    collector->unix_offset_ns = clock_unix_ns() - collector->window_start_ns;
}

bool collector_adopt_sleepers(struct collector *collector, GError **error)
{
    return charge_sleepers(collector, false, error);
}

void collector_abandon(struct collector *collector, uint64_t events)
{
    count_maps_abandon(&collector->count_maps, events, collector->tallies);
}

static void charge_connects(struct collector *collector, bool last)
{
    g_autoptr(GArray) pending = g_array_new(FALSE, FALSE, sizeof(struct tally));
    if (choice_has(collector->choice, EVENT_TCP_CONNECT))
        count_maps_list_connects(&collector->count_maps, last ? collector->tallies : pending);
    for (guint i = 0; i < pending->len; i++) {
        const struct count_key *key = &g_array_index(pending, struct tally, i).key;
        known_find(collector->known, key->user_stack, RECORD_USER_STACK);
        known_find(collector->known, key->kernel_stack, RECORD_KERNEL_STACK);
        known_find(collector->known, key->detail, RECORD_PEER);
    }
}

/* Each window starts where the last one ended, unless the wall clock has been set. */
static struct window close_window(struct collector *collector, int64_t end_ns)
{
    int64_t offset_ns = clock_unix_ns() - clock_monotonic_ns();
    if (collector->options->continuous && ABS(offset_ns - collector->unix_offset_ns) > 100 * NS_PER_MS)
        collector->unix_offset_ns = offset_ns;
    struct window window = {collector->window_start_ns + collector->unix_offset_ns,
                            end_ns - collector->window_start_ns};
    collector->window_start_ns = end_ns;
    return window;
}

static void tell_of_untracked_processes(struct collector *collector)
{
    if (!collector->skeleton->bss->gauges.untracked_processes || collector->told_of_untracked)
        return;
    collector->told_of_untracked = true;
    notice("the target has more processes than can be followed, so some go unprofiled; use --cgroup");
}

void collector_stop_early(struct collector *collector)
{
    volatile struct controls *controls = &collector->skeleton->bss->controls;
    if (controls->events & WAIT_EVENTS)
        return;
    controls->events = 0;
    collector->stopped_ns = clock_monotonic_ns();
}

bool collector_end_window(struct collector *collector, bool last, GError **error)
{
    if (!charge_sleepers(collector, last, error))
        return false;
    if (last)
        collector->skeleton->bss->controls.events = 0;
    int64_t start_ns = collector->window_start_ns,
            end_ns = collector->stopped_ns ? MAX(collector->stopped_ns, start_ns) : clock_monotonic_ns();
    if (!drain(collector, error))
        return false;
    charge_connects(collector, last);
    count_maps_list_losses(&collector->count_maps, collector->programs, collector->cpus, last,
                           collector->tallies);
    assemble(collector);
    assembler_end_window(collector->assembler, close_window(collector, end_ns));
    tell_of_untracked_processes(collector);
    if (last)
        return true;
    refresh_cpus(collector);
    /* What ended before this window began can have left nothing that is still to be counted. */
    process_table_sweep(collector->code.processes, start_ns);
    code_tables_sweep(collector->code.tables, collector->code.processes);
    known_sweep(collector->known);
    return true;
}

struct profile *collector_take(struct collector *collector)
{
    struct profile *profile =
        generated_name_frames(collector->generated, assembler_finish(collector->assembler));
    assembler_destroy(collector->assembler);
    known_shrink_dictionary(collector->known);
    begin_profile(collector);
    return profile;
}

bool collector_needs_perf_maps(const struct collector *collector)
{
    return generated_has_stand_ins(collector->generated);
}

int64_t collector_occurrences(const struct collector *collector)
{
    return collector->occurrences;
}
