#include "capture/worker.h"

#include <stdatomic.h>

#include "base/clock.h"
#include "base/guard.h"
#include "base/notice.h"
#include "capture/assemble/ledger.h"
#include "capture/assemble/process_service.h"
#include "capture/assemble/profile_builder.h"
#include "capture/assemble/readings.h"
#include "capture/drain/go_heap_watcher.h"
#include "capture/drain/lock_watcher.h"
#include "capture/drain/losses.h"
#include "capture/drain/task_watcher.h"
#include "capture/kernel/skeleton.h"
#include "capture/load/probe_cost.h"
#include "capture/tables/runtime_host.h"
#include "capture/tables/warm_up.h"
#include "process/members.h"

/* Tallies that come through the ring wait for a drain, so that the stacks they refer to have arrived. */
#define MAX_WAITING_TALLIES 4096
/* The files of a process that has left are kept for its last stacks, and for the next run of its program. The
 * two together are well under a second. */
#define LINGER_NS (300 * NS_PER_MS)
#define LET_GO_INTERVAL_NS (250 * NS_PER_MS)
#define DRAIN_LOOK_INTERVAL_US 2000
/* Its mappings are kept a little longer, for a scan of sleepers that was under way. */
#define MAPPINGS_LINGER_NS NS_PER_S
/* What stays of it until its window has been swept: itself, its empty address space and its service. */
#define ENDED_PROCESS_BYTES 400

struct worker {
    const struct capture_options *options;
    const struct event_set *event_set;
    struct programs *programs;
    struct capture_bpf *skeleton;
    struct inbox *inbox;
    struct cpus *cpus;
    struct memory_budget *memory;
    size_t ended_process_bytes; /* as the window's pool has been charged */
    struct count_maps count_maps;
    struct drainer drainer;
    struct losses losses;

    struct runtime_host *runtime_host;
    struct code_view code;
    struct placer *placer;
    struct readings *readings;
    struct namer *namer;
    struct stack_table *stack_table;
    struct profile_builder *builder;
    struct task_watcher *tasks; /* NULL without that event */
    struct go_heap_watcher *go_heaps;
    struct lock_watcher *locks;
    struct ledger *ledger;

    GArray *tallies;
    GArray *waits;
    GPtrArray *early_records; /* they wait for one more batch */
    bool map_is_filling;
    bool profile_is_ended;
    bool has_stopped; /* a recording, and not the agent */
    int64_t window_start_ns;
    int64_t let_go_ns; /* when that is next due */

    int64_t unix_offset_ns; /* from the monotonic clock */
    _Atomic int64_t occurrences;
    GArray *_Atomic new_stretches; /* for the timeline to keep */
};

static void forget_process(struct process *process, void *data)
{
    struct worker *worker = data;
    readings_forget_process(worker->readings, process);
    runtimes_forget_process(worker->code.runtimes, process);
    process_service_forget(process);
}

static bool is_backed_by(int fd, const struct file_reference *reference, void *data)
{
    return code_tables_is_backed_by(((struct worker *)data)->code.tables, fd, reference);
}

static void begin_profile(struct worker *worker)
{
    worker->builder =
        profile_builder_create(worker->options, worker->event_set, &worker->code, worker->stack_table,
                               namer_dictionary(worker->namer), &worker->memory->pools[MEMORY_WINDOW]);
    worker->skeleton->bss->controls.long_wait_ns = 0;
}

/* Some maps take memory for each thread, process or I/O. */
static void divide_memory(struct worker *worker)
{
    memory_budget_divide(worker->memory,
                         (size_t)(programs_map_bytes(worker->programs) + cpus_buffer_bytes(worker->cpus)));
}

static void charge_ended_processes(struct worker *worker)
{
    memory_pool_recharge(&worker->memory->pools[MEMORY_WINDOW], &worker->ended_process_bytes,
                         process_table_count_ended(worker->code.processes) * ENDED_PROCESS_BYTES);
}

static bool create_parts(struct worker *worker, const struct limits *limits, GError **error)
{
    const struct capture_options *options = worker->options;
    struct code_view *code = &worker->code;
    divide_memory(worker);
    code->tables = code_tables_create(worker->skeleton, programs_walkers(worker->programs), limits, error);
    if (!code->tables)
        return false;
    code->processes = process_table_create(&(struct process_table_options){
        .watch_all = options->target.scope == CAPTURE_MACHINE,
        .keep_unwatched = options->target.scope == CAPTURE_CGROUP,
        .on_forget = forget_process,
        .is_backed_by = is_backed_by,
        .data = worker,
        .pool = &worker->memory->pools[MEMORY_PROCESSES],
    });
    worker->runtime_host =
        runtime_host_create(code->tables, code->processes, worker->programs, options, worker->memory);
    code->runtimes = runtimes_create(worker->runtime_host);
    worker->placer =
        placer_create(&options->target, worker->runtime_host->probed_events, worker->programs, code);
    worker->readings =
        readings_create(options, worker->event_set->codes, worker->programs, code, worker->placer);
    worker->namer = namer_create(code, kernel_symbols_create(programs_describe_address, worker->programs),
                                 &worker->memory->pools[MEMORY_STACKS]);
    worker->stack_table =
        stack_table_create(code, worker->namer, bpf_map__fd(worker->skeleton->maps.sent_ids), limits);
    if (event_set_has(worker->event_set, EVENT_TASKS))
        worker->tasks = task_watcher_create(worker->programs, code, worker->stack_table, options->continuous,
                                            worker->tallies);
    worker->go_heaps = go_heap_watcher_create((struct go_heap_watcher_parts){
        worker->programs, code, worker->stack_table, &worker->memory->pools[MEMORY_STACKS], worker->tallies,
        worker->event_set->codes, options->continuous});
    worker->locks = lock_watcher_create(worker->skeleton, code, worker->stack_table, limits);
    worker->ledger = ledger_create(worker->skeleton, code->processes, &worker->memory->pools[MEMORY_STACKS]);
    begin_profile(worker);
    return true;
}

struct worker *worker_create(const struct capture_options *options, const struct event_set *event_set,
                             const struct limits *limits, struct programs *programs, struct inbox *inbox,
                             struct cpus *cpus, GError **error)
{
    struct worker *worker = g_new(struct worker, 1);
    *worker = (struct worker){
        .options = options,
        .event_set = event_set,
        .programs = programs,
        .skeleton = programs_skeleton(programs),
        .inbox = inbox,
        .cpus = cpus,
        .memory = limits->memory,
        .losses = {.programs = programs, .cpus = cpus},
        .count_maps.skeleton = programs_skeleton(programs),
        .tallies = g_array_new(FALSE, FALSE, sizeof(struct tally)),
        .early_records = g_ptr_array_new_with_free_func(g_free),
        .waits = g_array_new(FALSE, FALSE, sizeof(struct tally)),
    };
    drainer_init(&worker->drainer, programs, &worker->count_maps, limits->sleeper_bytes);
    if (create_parts(worker, limits, error))
        return worker;
    worker_destroy(worker);
    return NULL;
}

void worker_destroy(struct worker *worker)
{
    if (!worker)
        return;
    drainer_clear(&worker->drainer);
    task_watcher_destroy(worker->tasks);
    go_heap_watcher_destroy(worker->go_heaps);
    lock_watcher_destroy(worker->locks);
    placer_destroy(worker->placer);
    ledger_destroy(worker->ledger);
    process_table_destroy(worker->code.processes);
    readings_destroy(worker->readings);
    profile_builder_destroy(worker->builder);
    stack_table_destroy(worker->stack_table);
    namer_destroy(worker->namer);
    runtimes_destroy(worker->code.runtimes);
    g_free(worker->runtime_host);
    code_tables_destroy(worker->code.tables);
    g_array_unref(worker->tallies);
    g_array_unref(worker->waits);
    worker_keep_stretches(worker, NULL);
    g_ptr_array_unref(worker->early_records);
    g_free(worker);
}

static void warm_up_chosen(struct worker *worker, const struct capture_target *target)
{
    g_autoptr(GArray) family = target->with_children ? members_descendants(target->pids, target->pid_count)
                                                     : g_array_new(FALSE, FALSE, sizeof(pid_t));
    const pid_t *pids =
        (const pid_t *)g_array_prepend_vals(family, target->pids, (guint)target->pid_count)->data;
    /* Runtimes first, so that their walkers load while the tables are built. */
    for (size_t i = 0; i < family->len; i++)
        runtimes_warm_up(worker->code.runtimes,
                         process_table_watch(worker->code.processes, pids[i], clock_monotonic_ns()));
    warm_up_processes(worker->code.tables, worker->code.processes, pids, family->len);
    for (size_t i = 0; i < family->len; i++)
        placer_add_process(worker->placer,
                           process_table_watch(worker->code.processes, pids[i], clock_monotonic_ns()));
}

void worker_warm_up(struct worker *worker)
{
    const struct capture_target *target = &worker->options->target;
    /* In a run of months a process may turn up that is too old for a late walk. */
    if (worker->options->continuous)
        runtimes_expect_all(worker->code.runtimes);
    if (target->scope == CAPTURE_COMMAND) {
        warm_up_program(&worker->code, worker->placer,
                        process_table_watch(worker->code.processes, target->pids[0], 0), target->program);
    } else {
        warm_up_chosen(worker, target);
    }
    if (!target->pid_count && !worker->options->continuous) {
        warm_up_running(worker->code.tables, worker->code.processes, target->cgroup_path);
        runtimes_warm_up_running(worker->code.runtimes);
    }
    placer_look(worker->placer);
}

static void apply_change(struct worker *worker, const struct change *change)
{
    struct process_table *table = worker->code.processes;
    struct process *process;
    switch (change->kind) {
    case CHANGE_FORK:
        process = process_table_fork(table, change->parent_pid, change->pid, change->report.time_ns);
        if (process && process->watched)
            process_service_inherit(process,
                                    process_table_find(table, change->parent_pid, change->report.time_ns));
        placer_add_process(worker->placer, process);
        break;
    case CHANGE_EXEC:
        process = process_table_exec(table, change->pid, change->report.time_ns);
        if (process && process->watched) {
            task_watcher_note_exec(worker->tasks, change->report.time_ns);
            go_heap_watcher_note_exec(worker->go_heaps, change->report.time_ns);
        }
        /* By its first count, a short process would be gone. */
        if (worker->options->labels_services && process && process->watched && process_still_runs(process))
            process_service(process, change->text);
        break;
    case CHANGE_MAP:
        process = process_table_map(table, change->pid, &change->report);
        if (process && process->watched) {
            process_service_retry(process);
            runtimes_note_mapping(worker->code.runtimes, process, &change->report);
            placer_add_mapping(worker->placer, process, &change->report);
            readings_note_mapping(worker->readings, change->report.file.path);
        }
        break;
    case CHANGE_EXIT:
        process_table_exit(table, change->pid, change->report.time_ns);
        placer_remove_process(worker->placer, change->pid);
        break;
    case CHANGE_LOST:
        process_table_reports_lost(table);
        placer_reports_lost(worker->placer);
        break;
    }
    process_table_keep_to_pool(table);
}

static void apply_record(struct worker *worker, const struct record *record)
{
    if (record->header.kind == RECORD_MAP_FILLING)
        worker->map_is_filling = true;
    else if (record->header.kind == RECORD_TALLY)
        g_array_append_vals(worker->tallies, record->body, 1);
    else if (record->header.kind == RECORD_WAIT)
        g_array_append_vals(worker->waits, record->body, 1);
    else if (record->header.kind == RECORD_BLOCK || record->header.kind == RECORD_FREED)
        ledger_add_record(worker->ledger, record);
    else if (record->header.kind >= RECORD_TURN && record->header.kind <= RECORD_WAKING_THREAD)
        timeline_builder_add_record(profile_builder_timeline(worker->builder), record);
    else if (record->header.kind >= RECORD_LOCK_WAIT && record->header.kind <= RECORD_OWNER)
        lock_watcher_add_record(worker->locks, record);
    else if (record->header.kind == RECORD_RUNTIME_NOTE)
        readings_add_note(worker->readings, worker->builder, record);
    else
        stack_table_add_record(worker->stack_table, record);
    process_table_keep_to_pool(worker->code.processes);
}

static void refresh_cpus(struct worker *worker)
{
    if (cpus_refresh(worker->cpus))
        process_table_reports_lost(worker->code.processes);
}

static void apply_batch(struct worker *worker, bool flush)
{
    uint64_t flushed_ns = flush ? (uint64_t)clock_monotonic_ns() : 0;
    struct batch batch = inbox_take(worker->inbox, flush);
    if (batch.cpus_changed)
        refresh_cpus(worker);
    for (guint i = 0; i < batch.changes->len; i++)
        apply_change(worker, batch.changes->pdata[i]);
    /* Tables before names: until a table is there, every sample that needs it costs a copy of its stack. */
    for (guint i = 0; i < batch.records->len; i++) {
        const struct record *record = batch.records->pdata[i];
        if (record->header.kind == RECORD_RAW_STACK)
            stack_table_answer_raw_stack(worker->stack_table, record);
    }
    GPtrArray *early = worker->early_records;
    guint due = early->len;
    for (guint i = 0; i < batch.records->len; i++) {
        if (stack_table_is_early(worker->stack_table, batch.records->pdata[i]))
            g_ptr_array_add(early, g_steal_pointer(&batch.records->pdata[i]));
        else
            apply_record(worker, batch.records->pdata[i]);
    }
    /* After a flush, all that a drain's counts refer to must be there. A stack that was sampled during the
     * flush is in no drain yet, and its interpreter's frames may still be in the other ring. */
    while (due < early->len && ((const struct record *)early->pdata[due])->header.time_ns < flushed_ns)
        due++;
    for (guint i = 0; i < due; i++)
        apply_record(worker, early->pdata[i]);
    g_ptr_array_remove_range(early, 0, due);
    batch_clear(&batch);
}

/* What came through the ring from after `until_ns` stays for a later drain, whose sleepers it may refer to.
 */
static void assemble(struct worker *worker, int64_t until_ns)
{
    GArray *tallies = worker->tallies, *waits = worker->waits;
    guint kept = 0;
    for (guint i = 0; i < tallies->len; i++) {
        struct tally *tally = &g_array_index(tallies, struct tally, i);
        if ((int64_t)tally->value.first_ns > until_ns) {
            g_array_index(tallies, struct tally, kept++) = *tally;
            continue;
        }
        losses_confirm(&worker->losses, tally);
        profile_builder_add(worker->builder, tally);
        worker->occurrences += tally->key.basis == BASIS_ESTIMATE ? 0 : (int64_t)tally->value.count;
    }
    g_array_set_size(tallies, kept);
    kept = 0;
    for (guint i = 0; i < waits->len; i++) {
        const struct tally *wait = &g_array_index(waits, struct tally, i);
        if ((int64_t)wait->value.first_ns > until_ns)
            g_array_index(waits, struct tally, kept++) = *wait;
        else
            worker->skeleton->bss->controls.long_wait_ns = profile_builder_add_wait(worker->builder, wait);
    }
    g_array_set_size(waits, kept);
    timeline_builder_keep(profile_builder_timeline(worker->builder),
                          atomic_exchange(&worker->new_stretches, NULL));
    timeline_builder_settle(profile_builder_timeline(worker->builder), until_ns);
}

void worker_keep_stretches(struct worker *worker, GArray *stretches)
{
    GArray *unread = atomic_exchange(&worker->new_stretches, stretches);
    if (unread)
        g_array_unref(unread);
}

void worker_start(struct worker *worker)
{
    placer_start(worker->placer);
    worker->window_start_ns = clock_monotonic_ns();
    worker->unix_offset_ns = clock_unix_offset_ns();
    timeline_builder_start(profile_builder_timeline(worker->builder), worker->unix_offset_ns);
    task_watcher_start(worker->tasks, worker->window_start_ns);
    go_heap_watcher_start(worker->go_heaps, worker->window_start_ns);
    readings_start(worker->readings, worker->builder);
}

/* They will need their stacks when they end. */
static void keep_what_is_under_way(struct worker *worker)
{
    g_autoptr(GArray) pending = g_array_new(FALSE, FALSE, sizeof(struct tally));
    count_maps_list_lasting(&worker->count_maps, worker->event_set->codes, pending);
    for (guint i = 0; i < pending->len; i++) {
        const struct count_key *key = &g_array_index(pending, struct tally, i).key;
        stack_table_find(worker->stack_table, key->user_stack, RECORD_USER_STACK);
        stack_table_find(worker->stack_table, key->kernel_stack, RECORD_KERNEL_STACK);
        stack_table_find(worker->stack_table, key->detail, RECORD_PEER);
        stack_table_find(worker->stack_table, key->thread.cgroups, RECORD_CGROUPS);
    }
}

/* Each window starts where the last one ended, even if the wall clock has been set meanwhile. */
static struct window close_window(struct worker *worker, int64_t end_ns)
{
    struct window window = {worker->window_start_ns + worker->unix_offset_ns,
                            end_ns - worker->window_start_ns};
    worker->window_start_ns = end_ns;
    return window;
}

static void end_window(struct worker *worker, const struct drain *drain)
{
    int64_t start_ns = worker->window_start_ns;
    profile_builder_end_window(worker->builder, close_window(worker, drain->time_ns));
    if (drain->kind == DRAIN_LAST_WINDOW) {
        placer_stop(worker->placer);
        worker->has_stopped = !worker->options->continuous;
        return;
    }
    refresh_cpus(worker);
    /* What ended before this window began can have left nothing that is still to be counted. */
    process_table_sweep(worker->code.processes, start_ns);
    charge_ended_processes(worker);
    /* First, since it tells which tables are in use. */
    stack_table_sweep(worker->stack_table);
    code_tables_sweep(worker->code.tables, worker->code.processes);
    if (worker->memory->bound_bytes)
        divide_memory(worker);
}

/* The programs tell of the owners through the ring, and of any release since the window's end. */
static bool find_lock_owners(struct worker *worker, int64_t until_ns, GError **error)
{
    bool has_waiters = false;
    if (!lock_watcher_find_owners(worker->locks, until_ns, &has_waiters, error))
        return false;
    if (!has_waiters)
        return true;
    apply_batch(worker, true);
    bool has_looked;
    if (!lock_watcher_look_again(worker->locks, &has_looked, error))
        return false;
    if (has_looked)
        apply_batch(worker, true);
    return true;
}

/* Every stack that a drain's counts refer to was sent before it was made. */
static bool settle(struct worker *worker, const struct drain *drain, GError **error)
{
    bool last = drain->kind == DRAIN_LAST_WINDOW, ends_window = drain->kind >= DRAIN_WINDOW;
    if (ends_window)
        readings_prepare(worker->readings, true);
    apply_batch(worker, true);
    g_array_append_vals(worker->tallies, drain->tallies->data, drain->tallies->len);
    if (drain->sleepers && !sleepers_walk(drain->sleepers, &worker->code, worker->stack_table, error))
        return false;
    if (drain->sleepers)
        sleepers_tally(drain->sleepers, worker->stack_table, last, worker->tallies, worker->waits);
    if (ends_window && !task_watcher_end_window(worker->tasks, drain->time_ns, last, error))
        return false;
    if (ends_window) {
        readings_look(worker->readings, worker->builder, true, last);
        go_heap_watcher_end_window(worker->go_heaps, drain->time_ns, last);
        keep_what_is_under_way(worker);
        ledger_report(worker->ledger, drain->time_ns, worker->builder);
        losses_report(&worker->losses, worker->builder);
    }
    if (!find_lock_owners(worker, drain->time_ns, error))
        return false;
    lock_watcher_settle(worker->locks, worker->builder, last ? INT64_MAX : drain->time_ns, ends_window);
    assemble(worker, last ? INT64_MAX : drain->time_ns);
    if (ends_window)
        end_window(worker, drain);
    worker->profile_is_ended = drain->kind == DRAIN_PROFILE;
    return true;
}

bool worker_drain(struct worker *worker, enum drain_kind kind, GError **error)
{
    return drainer_drain(&worker->drainer, kind, error);
}

int64_t worker_due_ns(const struct worker *worker)
{
    int64_t tasks_due_ns = worker->profile_is_ended ? INT64_MAX : task_watcher_due_ns(worker->tasks);
    int64_t look_ns = MIN(runtimes_next_look_ns(worker->code.runtimes), readings_due_ns(worker->readings));
    if (!worker->profile_is_ended)
        look_ns = MIN(look_ns, go_heap_watcher_due_ns(worker->go_heaps));
    return MIN(MIN(look_ns, worker->let_go_ns), tasks_due_ns);
}

/* All that was sent before `now_ns` has been worked through. */
static void let_go(struct worker *worker, int64_t now_ns)
{
    placer_look(worker->placer);
    ledger_note_ends(worker->ledger);
    runtimes_let_go(worker->code.runtimes, now_ns - LINGER_NS);
    code_tables_let_go(worker->code.tables, worker->code.processes, now_ns - LINGER_NS);
    process_table_forget_mappings(worker->code.processes, now_ns - MAPPINGS_LINGER_NS);
    charge_ended_processes(worker);
    guard_tidy();
    worker->let_go_ns = now_ns + LET_GO_INTERVAL_NS;
}

/* A drain waits for an RCU grace period, which a starved task of any program can hold up for a second. Names
 * are read meanwhile, since their process may be gone by then. */
static struct drain *next_drain(struct worker *worker)
{
    struct drain *drain;
    while (!drainer_try_next(&worker->drainer, &drain)) {
        g_usleep(DRAIN_LOOK_INTERVAL_US);
        apply_batch(worker, true);
    }
    return drain;
}

static bool settle_all(struct worker *worker, GError **error)
{
    for (;;) {
        AUTO(drain) drain = worker->profile_is_ended ? NULL : next_drain(worker);
        if (!drain)
            return true;
        if (!settle(worker, drain, error))
            return false;
    }
}

bool worker_work(struct worker *worker, GError **error)
{
    if (worker->profile_is_ended)
        return true;
    int64_t now_ns = clock_monotonic_ns();
    /* A new line is told from the old one only at addresses that are known to have been sampled. */
    bool looks_at_maps = now_ns >= runtimes_next_look_ns(worker->code.runtimes);
    bool lets_go = now_ns >= worker->let_go_ns;
    bool reads = now_ns >= readings_due_ns(worker->readings);
    if (reads)
        readings_prepare(worker->readings, false);
    apply_batch(worker, looks_at_maps || lets_go || reads);
    if (reads)
        readings_look(worker->readings, worker->builder, false, false);
    if (looks_at_maps && runtimes_look(worker->code.runtimes) && !worker_drain(worker, DRAIN_COUNTS, error))
        return false;
    bool due = worker->map_is_filling || worker->tallies->len + worker->waits->len > MAX_WAITING_TALLIES ||
               lock_watcher_is_crowded(worker->locks) ||
               timeline_builder_is_crowded(profile_builder_timeline(worker->builder));
    /* A drain that waits has most likely made room already; if not, the next round will. */
    if (due && !drainer_has_drains(&worker->drainer)) {
        worker->map_is_filling = false;
        if (!worker_drain(worker, DRAIN_COUNTS, error))
            return false;
    }
    bool is_settled = settle_all(worker, error) &&
                      (worker->profile_is_ended || task_watcher_work(worker->tasks, now_ns, error));
    if (!worker->profile_is_ended && !drainer_has_drains(&worker->drainer))
        ledger_advance(worker->ledger, now_ns);
    if (!worker->profile_is_ended)
        go_heap_watcher_work(worker->go_heaps, now_ns);
    if (lets_go)
        let_go(worker, now_ns);
    return is_settled;
}

struct profile *worker_take(struct worker *worker, GError **error)
{
    AUTO(profile)
    profile = runtimes_name_profile(worker->code.runtimes, profile_builder_finish(worker->builder));
    g_autofree char *probe_cost = worker->has_stopped ? probe_cost_describe(worker->programs) : NULL;
    profile_set_fact(profile, FACT_PROBE_COST, probe_cost);
    profile_builder_destroy(worker->builder);
    stack_table_shrink_dictionary(worker->stack_table);
    begin_profile(worker);
    worker->profile_is_ended = false;
    return settle_all(worker, error) ? g_steal_pointer(&profile) : NULL;
}

bool worker_needs_perf_maps(const struct worker *worker)
{
    return runtimes_has_stand_ins(worker->code.runtimes);
}

int64_t worker_occurrences(const struct worker *worker)
{
    return worker->occurrences;
}
