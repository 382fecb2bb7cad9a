#include "capture/collector.h"

#include "base/clock.h"
#include "base/notice.h"
#include "capture/assemble/assembler.h"
#include "capture/assemble/process_service.h"
#include "capture/drain/losses.h"
#include "capture/load/skeleton.h"
#include "capture/tables/warm_up.h"
#include "process/members.h"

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
    struct cutter cutter;
    struct losses losses;

    struct code_view code;
    struct generated *generated;
    struct namer *namer;
    struct known *known;
    struct assembler *assembler;

    GArray *tallies;
    GArray *waits;
    bool map_is_filling;
    int64_t window_start_ns;

    int64_t unix_offset_ns; /* from the monotonic clock */
    _Atomic int64_t occurrences;
};

static void forget_process(struct process *process, void *data)
{
    struct collector *collector = data;
    generated_forget_process(collector->generated, process);
    java_forget_process(collector->code.java, process);
    process_service_forget(process);
}

static bool is_backed_by(int fd, const struct file_reference *reference, void *data)
{
    return code_tables_is_backed_by(((struct collector *)data)->code.tables, fd, reference);
}

static void begin_profile(struct collector *collector)
{
    collector->assembler =
        assembler_create(collector->options, collector->choice, &collector->code, collector->known,
                         collector->generated, namer_dictionary(collector->namer));
    collector->skeleton->bss->controls.long_wait_ns = 0;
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
        .is_backed_by = is_backed_by,
        .data = collector,
    });
    code->java = java_create(code->tables, code->processes, collector->programs, options);
    collector->generated = generated_create(code->java, options->continuous);
    collector->namer = namer_create(code, collector->generated,
                                    kernel_symbols_create(programs_describe_address, collector->programs));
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
        .losses = {.programs = programs, .cpus = cpus},
        .count_maps.skeleton = programs_skeleton(programs),
        .tallies = g_array_new(FALSE, FALSE, sizeof(struct tally)),
        .waits = g_array_new(FALSE, FALSE, sizeof(struct tally)),
    };
    cutter_init(&collector->cutter, programs, &collector->count_maps);
    if (create_parts(collector, limits, error))
        return collector;
    collector_destroy(collector);
    return NULL;
}

void collector_destroy(struct collector *collector)
{
    if (!collector)
        return;
    cutter_clear(&collector->cutter);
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

static void warm_up_chosen(struct collector *collector, const struct capture_target *target)
{
    g_autoptr(GArray) family = target->with_children ? members_descendants(target->pids, target->pid_count)
                                                     : g_array_new(FALSE, FALSE, sizeof(pid_t));
    const pid_t *pids =
        (const pid_t *)g_array_prepend_vals(family, target->pids, (guint)target->pid_count)->data;
    warm_up_processes(collector->code.tables, collector->code.processes, pids, family->len);
    for (size_t i = 0; i < family->len; i++)
        java_warm_up(collector->code.java,
                     process_table_watch(collector->code.processes, pids[i], clock_monotonic_ns()));
}

void collector_warm_up(struct collector *collector)
{
    const struct capture_target *target = &collector->options->target;
    /* In a run of months one may turn up that is too old for a late walk. */
    if (collector->options->continuous)
        java_expect(collector->code.java);
    if (target->scope == CAPTURE_COMMAND) {
        process_table_watch(collector->code.processes, target->pids[0], 0);
        warm_up_program(collector->code.tables, collector->code.java, target->program);
    } else {
        warm_up_chosen(collector, target);
    }
    if (!target->pid_count && !collector->options->continuous) {
        warm_up_running(collector->code.processes, target->cgroup_path);
        java_warm_up_running(collector->code.java);
    }
    walkers_wait(programs_walkers(collector->programs));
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
        if (collector->options->labels_services && process && process->watched && process_still_runs(process))
            process_service(process, change->text);
        break;
    case CHANGE_MAP:
        process = process_table_map(table, change->pid, &change->report);
        if (process && process->watched) {
            process_service_retry(process);
            java_note_mapping(collector->code.java, process, &change->report);
        }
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

/* What came through the ring from after `until_ns` stays for a later cut, whose sleepers it may refer to. */
static void assemble(struct collector *collector, int64_t until_ns)
{
    GArray *tallies = collector->tallies, *waits = collector->waits;
    guint kept = 0;
    for (guint i = 0; i < tallies->len; i++) {
        struct tally *tally = &g_array_index(tallies, struct tally, i);
        if ((int64_t)tally->value.first_ns > until_ns) {
            g_array_index(tallies, struct tally, kept++) = *tally;
            continue;
        }
        losses_confirm(&collector->losses, tally);
        assembler_add(collector->assembler, tally);
        collector->occurrences += (int64_t)tally->value.count;
    }
    g_array_set_size(tallies, kept);
    kept = 0;
    for (guint i = 0; i < waits->len; i++) {
        const struct tally *wait = &g_array_index(waits, struct tally, i);
        if ((int64_t)wait->value.first_ns > until_ns)
            g_array_index(waits, struct tally, kept++) = *wait;
        else
            collector->skeleton->bss->controls.long_wait_ns = assembler_add_wait(collector->assembler, wait);
    }
    g_array_set_size(waits, kept);
}

void collector_start(struct collector *collector)
{
    collector->window_start_ns = clock_monotonic_ns();
    collector->unix_offset_ns = clock_unix_ns() - collector->window_start_ns;
}

void collector_abandon(struct collector *collector, uint64_t events)
{
    count_maps_abandon(&collector->count_maps, events, collector->tallies);
}

/* They will need their stacks when they end. */
static void keep_what_is_under_way(struct collector *collector)
{
    g_autoptr(GArray) pending = g_array_new(FALSE, FALSE, sizeof(struct tally));
    count_maps_list_lasting(&collector->count_maps, collector->choice->codes, pending);
    for (guint i = 0; i < pending->len; i++) {
        const struct count_key *key = &g_array_index(pending, struct tally, i).key;
        known_find(collector->known, key->user_stack, RECORD_USER_STACK);
        known_find(collector->known, key->kernel_stack, RECORD_KERNEL_STACK);
        known_find(collector->known, key->detail, RECORD_PEER);
        known_find(collector->known, key->thread.cgroups, RECORD_CGROUPS);
    }
}

/* Each window starts where the last one ended, even if the wall clock has been set meanwhile. */
static struct window close_window(struct collector *collector, int64_t end_ns)
{
    struct window window = {collector->window_start_ns + collector->unix_offset_ns,
                            end_ns - collector->window_start_ns};
    collector->window_start_ns = end_ns;
    return window;
}

static void end_window(struct collector *collector, const struct cut *cut)
{
    int64_t start_ns = collector->window_start_ns;
    assembler_end_window(collector->assembler, close_window(collector, cut->time_ns));
    if (cut->kind == CUT_LAST_WINDOW)
        return;
    refresh_cpus(collector);
    /* What ended before this window began can have left nothing that is still to be counted. */
    process_table_sweep(collector->code.processes, start_ns);
    code_tables_sweep(collector->code.tables, collector->code.processes);
    known_sweep(collector->known);
}

/* Every stack that a cut's counts refer to was sent before it was made. */
static bool settle(struct collector *collector, const struct cut *cut, GError **error)
{
    bool last = cut->kind == CUT_LAST_WINDOW, ends_window = last || cut->kind == CUT_WINDOW;
    apply_batch(collector, true);
    g_array_append_vals(collector->tallies, cut->tallies->data, cut->tallies->len);
    if (cut->sleepers && !sleepers_walk(cut->sleepers, &collector->code, collector->known, error))
        return false;
    if (cut->sleepers)
        sleepers_tally(cut->sleepers, collector->known, last, collector->tallies, collector->waits);
    if (ends_window) {
        keep_what_is_under_way(collector);
        losses_report(&collector->losses, collector->assembler);
    }
    assemble(collector, last ? INT64_MAX : cut->time_ns);
    if (ends_window)
        end_window(collector, cut);
    return true;
}

bool collector_cut(struct collector *collector, enum cut_kind kind, GError **error)
{
    return cutter_cut(&collector->cutter, kind, error);
}

int64_t collector_due_ns(const struct collector *collector)
{
    return generated_next_look_ns(collector->generated);
}

bool collector_work(struct collector *collector, GError **error)
{
    /* A new line is told from the old one only at addresses that are known to have been sampled. */
    bool looks_at_maps = clock_monotonic_ns() >= collector_due_ns(collector);
    apply_batch(collector, looks_at_maps);
    if (looks_at_maps && generated_look(collector->generated) && !collector_cut(collector, CUT_COUNTS, error))
        return false;
    bool due =
        collector->map_is_filling || collector->tallies->len + collector->waits->len > MAX_WAITING_TALLIES;
    /* A cut that waits has most likely made room already; if not, the next round will. */
    if (due && !cutter_has_cuts(&collector->cutter)) {
        collector->map_is_filling = false;
        if (!collector_cut(collector, CUT_COUNTS, error))
            return false;
    }
    for (;;) {
        AUTO(cut) cut = cutter_next(&collector->cutter);
        if (!cut)
            return true;
        if (!settle(collector, cut, error))
            return false;
    }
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
