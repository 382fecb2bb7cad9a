#include "capture/drain/go_heap_watcher.h"

#include "base/clock.h"
#include "base/guard.h"
#include "capture/drain/go_files.h"
#include "capture/kernel/skeleton.h"
#include "capture/load/event_source.h"
#include "process/procfs.h"
#include "runtime/go/heap.h"

/* A process that has just been found is looked at sooner, so that a short one is seen too. */
#define SHORTEST_INTERVAL_NS (10 * NS_PER_MS)
/* The worker has the rings to empty. */
#define LONGEST_ROUND_NS (50 * NS_PER_MS)
/* As in the ledger: a recording that ends with a process shows what that had kept. */
#define AFTERLIFE_NS NS_PER_S

struct pace {
    int64_t look_ns;       /* between two looks at a process */
    int64_t listing_ns;    /* between two lists of the targets */
    int64_t time_per_cost; /* either takes at most one part in so many of a CPU */
};

static const struct pace of_record = {50 * NS_PER_MS, 200 * NS_PER_MS, 20};
static const struct pace of_agent = {NS_PER_S, 2 * NS_PER_S, 100};

struct watched {
    struct thread_identity identity;
    struct go_heap *heap;  /* NULL if it cannot be read */
    uint64_t code_address; /* in the Go program's file */
    uint32_t file;         /* its number */
    char *path;
    int64_t since_ns; /* its struct process's */
    int64_t found_ns, due_ns;
    int64_t gone_ns; /* when it leaves the level; 0 while it runs */
    /* When it was first missing from the targets, or 0. One that has left the cgroup is still known, lest it
     * be counted twice on its return. */
    int64_t left_ns;
    bool is_switched_off, is_exiting;
};

struct go_heap_watcher {
    struct go_heap_watcher_parts parts;
    const struct pace *pace;
    GHashTable *processes; /* struct watched, by its identity's `process` */
    int64_t started_ns;    /* 0 while it is off */
    int64_t listing_due_ns, listing_paid_ns;
    int64_t look_due_ns;
    int64_t cost_ns; /* of the last look at each */
};

static void destroy_watched(void *data)
{
    struct watched *watched = data;
    go_heap_destroy(watched->heap);
    g_free(watched->path);
    g_free(watched);
}

struct go_heap_watcher *go_heap_watcher_create(struct go_heap_watcher_parts parts)
{
    if (!(parts.events & GO_HEAP_EVENTS))
        return NULL;
    struct go_heap_watcher *watcher = g_new(struct go_heap_watcher, 1);
    *watcher = (struct go_heap_watcher){
        .parts = parts,
        .pace = parts.continuous ? &of_agent : &of_record,
        .processes = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, destroy_watched),
    };
    return watcher;
}

void go_heap_watcher_destroy(struct go_heap_watcher *watcher)
{
    if (watcher)
        g_hash_table_unref(watcher->processes);
    g_free(watcher);
}

static struct process *process_of(const struct go_heap_watcher *watcher, const struct watched *watched)
{
    return process_table_watch(watcher->parts.code->processes, (pid_t)watched->identity.pid,
                               watched->found_ns);
}

static void tell(const struct go_heap_watcher *watcher, const char *path, const char *reason)
{
    code_tables_say_once(watcher->parts.code->tables,
                         g_strdup_printf("alloc and inuse miss the Go heap of %s: %s", path, reason));
}

static void consider(struct go_heap_watcher *watcher, const struct thread_identity *identity)
{
    const struct code_view *code = watcher->parts.code;
    /* Later than the listing, and so than the exec of the program that was listed. */
    int64_t now_ns = clock_monotonic_ns();
    struct process *process = process_table_watch(code->processes, (pid_t)identity->pid, now_ns);
    const struct mapping *found = process->ended_ns ? NULL : go_files_find(code, process);
    if (!found)
        return;
    struct mapping mapping = *found;
    unsigned setbacks = guard_setbacks();
    uint32_t file;
    uint64_t bias;
    AUTO(process_memory) memory = process_memory_open(process->pid, NULL);
    struct object_file *object = memory ? go_files_open(code, process, &mapping, &file) : NULL;
    if (!object || !object_file_load_bias(object, mapping.start, mapping.file_offset, &bias))
        return;
    struct go_heap_places places;
    g_autoptr(GError) error = NULL;
    bool is_known = object_go_heap(object, &places, &error);
    if (guard_setbacks() != setbacks)
        return;
    struct watched *watched = g_new(struct watched, 1);
    *watched = (struct watched){.identity = *identity,
                                .code_address = mapping.start,
                                .file = file,
                                .path = g_strdup(object_file_path(object)),
                                .since_ns = process->since_ns,
                                .found_ns = now_ns};
    if (is_known)
        watched->heap = go_heap_create(places, bias, g_steal_pointer(&memory),
                                       process->since_ns > watcher->started_ns, watcher->parts.pool);
    else if (error)
        tell(watcher, watched->path, error->message);
    g_hash_table_replace(watcher->processes, &watched->identity.process, watched);
}

struct report {
    struct go_heap_watcher *watcher;
    const struct watched *watched;
    struct process *process;
    bool has_level;
};

static void add_tally(const struct report *report, enum event_code event, uint64_t stack,
                      struct go_amount amount)
{
    struct tally tally = {
        .key = {report->watched->identity, stack, .event = event, .basis = BASIS_SCALED},
        .value = {.count = amount.count,
                  .bytes = amount.bytes,
                  .first_ns = (uint64_t)report->watched->found_ns},
    };
    g_array_append_val(report->watcher->parts.tallies, tally);
}

static void report_site(const struct go_heap_site *site, void *data)
{
    const struct report *report = data;
    const struct go_heap_watcher_parts *parts = &report->watcher->parts;
    bool has_allocated = site->allocated.bytes && parts->events & EVENT_BIT(EVENT_ALLOC);
    bool holds = site->in_use.bytes && report->has_level && parts->events & EVENT_BIT(EVENT_INUSE);
    if (!has_allocated && !holds)
        return;
    struct walked_stack stack = {site->words,
                                 site->depth,
                                 site->end,
                                 STOP_RUNTIME_FRAME,
                                 &(struct task_labels){0},
                                 .has_inlined_calls = true};
    uint64_t id = site->words ? stack_table_add_task(parts->stack_table, report->process, stack)
                              : STACK_LOST_WALK_FAILED;
    if (has_allocated)
        add_tally(report, EVENT_ALLOC, id, site->allocated);
    if (holds)
        add_tally(report, EVENT_INUSE, id, site->in_use);
}

/* Go 1.19 sets its rate only as it starts, so the notice waits for this. */
static void report(struct go_heap_watcher *watcher, const struct watched *watched, bool has_level)
{
    if (watched->is_switched_off)
        tell(watcher, watched->path,
             "its runtime takes no samples, as when nothing in it uses runtime/pprof. Set "
             "`runtime.MemProfileRate = 512 * 1024` at the start of its main, and build it again");
    if (watched->heap)
        go_heap_report(watched->heap, watched->file, report_site,
                       &(struct report){watcher, watched, process_of(watcher, watched), has_level});
}

static void follow_exit(struct watched *watched, int64_t now_ns)
{
    watched->is_exiting = watched->is_exiting && procfs_is_exiting((pid_t)watched->identity.pid);
    if (!watched->is_exiting)
        return;
    watched->left_ns = now_ns;
    watched->gone_ns = now_ns + AFTERLIFE_NS;
}

/* Its stacks are named at once, while its file is still at hand. */
static void note_end(struct go_heap_watcher *watcher, struct watched *watched, int64_t now_ns)
{
    follow_exit(watched, now_ns);
    if (watched->gone_ns)
        return;
    const struct process *process = process_of(watcher, watched);
    /* Not so if the report of an exec had not come yet when it was found. */
    if (process->since_ns != watched->since_ns)
        watched->gone_ns = now_ns;
    else if (process->ended_ns)
        watched->gone_ns = process->ended_ns + (process->replaced ? 0 : AFTERLIFE_NS);
    else
        return;
    watched->is_exiting = process->since_ns == watched->since_ns && !process->replaced &&
                          (!watched->left_ns || watched->left_ns + AFTERLIFE_NS > process->ended_ns);
    follow_exit(watched, now_ns);
    watcher->cost_ns -= watched->heap ? go_heap_cost_ns(watched->heap) : 0;
    /* Then it will be found again, and counted from its start. */
    if (process->since_ns <= MAX(watched->since_ns, watcher->started_ns))
        report(watcher, watched, false);
    else
        g_clear_pointer(&watched->heap, go_heap_destroy);
}

static void list_targets(struct go_heap_watcher *watcher, int64_t now_ns)
{
    int64_t cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    g_autoptr(GError) error = NULL;
    g_autoptr(GByteArray) listed =
        programs_iterate(programs_skeleton(watcher->parts.programs)->progs.list_targets, &error);
    int64_t cost_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
    watcher->listing_paid_ns = now_ns + cost_ns * watcher->pace->time_per_cost;
    watcher->listing_due_ns = now_ns + watcher->pace->listing_ns;
    if (!listed) {
        tell(watcher, "new targets", error->message);
        return;
    }
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, watcher->processes);
    for (struct watched *watched; g_hash_table_iter_next(&iterator, NULL, (void **)&watched);) {
        note_end(watcher, watched, now_ns);
        watched->left_ns = watched->left_ns ? watched->left_ns : now_ns;
    }
    int64_t deadline_ns = clock_monotonic_ns() + LONGEST_ROUND_NS;
    for (size_t i = 0; i < listed->len / sizeof(struct thread_identity); i++) {
        struct thread_identity identity = ((const struct thread_identity *)listed->data)[i];
        identity.tid = 0;
        memset(identity.thread_name, 0, sizeof(identity.thread_name));
        struct watched *watched = g_hash_table_lookup(watcher->processes, &identity.process);
        if (watched && !watched->gone_ns) {
            watched->identity = identity;
            watched->left_ns = 0;
        } else if (clock_monotonic_ns() > deadline_ns) {
            watcher->listing_due_ns = now_ns + 2 * LONGEST_ROUND_NS;
        } else if (identity.pid) {
            consider(watcher, &identity);
            process_table_keep_to_pool(watcher->parts.code->processes);
        }
    }
}

/* The agent may record alloc in slices, which it then scales. Nothing at all is counted before a drain. */
static bool counts_allocations(const struct go_heap_watcher *watcher)
{
    uint64_t counted = programs_skeleton(watcher->parts.programs)->bss->controls.events;
    return (counted ? counted : watcher->parts.events) & EVENT_BIT(EVENT_ALLOC);
}

static void look(struct go_heap_watcher *watcher, struct watched *watched, int64_t now_ns)
{
    const struct code_view *code = watcher->parts.code;
    struct process *process = process_of(watcher, watched);
    uint32_t file;
    struct object_file *object = go_files_open(
        code, process, process_table_find_mapping(code->processes, process, watched->code_address, now_ns),
        &file);
    if (object) {
        bool may_be_starting = !watched->due_ns && watched->since_ns > watcher->started_ns;
        watched->file = file;
        watcher->cost_ns -= go_heap_cost_ns(watched->heap);
        enum go_heap_outcome outcome =
            go_heap_look(watched->heap, object, !watched->left_ns && counts_allocations(watcher));
        bool has_gone = outcome == GO_HEAP_UNREADABLE && (errno == ESRCH || !process_still_runs(process));
        watcher->cost_ns += go_heap_cost_ns(watched->heap);
        if (outcome == GO_HEAP_TOO_LARGE)
            tell(watcher, watched->path, "it has more stacks than there is time or memory to read");
        else if (outcome != GO_HEAP_UNREADABLE)
            watched->is_switched_off = outcome == GO_HEAP_SWITCHED_OFF && !may_be_starting;
        else if (!has_gone && !may_be_starting)
            tell(watcher, watched->path, "its samples could not be read");
    }
    int64_t interval_ns =
        CLAMP((now_ns - watched->found_ns) / 4, SHORTEST_INTERVAL_NS, watcher->pace->look_ns);
    watched->due_ns = now_ns + MAX(interval_ns, watcher->cost_ns * watcher->pace->time_per_cost);
}

static void look_at_targets(struct go_heap_watcher *watcher, int64_t now_ns, bool at_all)
{
    int64_t deadline_ns = clock_monotonic_ns() + LONGEST_ROUND_NS;
    watcher->look_due_ns = INT64_MAX;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, watcher->processes);
    for (struct watched *watched; g_hash_table_iter_next(&iterator, NULL, (void **)&watched);) {
        if (at_all || watched->due_ns <= now_ns)
            note_end(watcher, watched, now_ns);
        if (watched->gone_ns && watched->gone_ns + AFTERLIFE_NS < now_ns && !at_all)
            g_hash_table_iter_remove(&iterator);
        else if (watched->heap && !watched->gone_ns) {
            if (at_all || (watched->due_ns <= now_ns && clock_monotonic_ns() < deadline_ns))
                look(watcher, watched, now_ns);
            watcher->look_due_ns = MIN(watcher->look_due_ns, watched->due_ns);
        }
    }
}

static int64_t listing_due_ns(const struct go_heap_watcher *watcher)
{
    return MAX(watcher->listing_due_ns, watcher->listing_paid_ns);
}

void go_heap_watcher_start(struct go_heap_watcher *watcher, int64_t now_ns)
{
    if (!watcher)
        return;
    watcher->started_ns = watcher->listing_due_ns = now_ns;
    /* The agent's first look is left to the worker, which may wait for a target. */
    if (watcher->parts.continuous)
        return;
    list_targets(watcher, now_ns);
    look_at_targets(watcher, now_ns, true);
}

void go_heap_watcher_note_exec(struct go_heap_watcher *watcher, int64_t now_ns)
{
    if (watcher && !watcher->parts.continuous)
        watcher->listing_due_ns = MIN(watcher->listing_due_ns, now_ns + SHORTEST_INTERVAL_NS);
}

int64_t go_heap_watcher_due_ns(const struct go_heap_watcher *watcher)
{
    return watcher && watcher->started_ns ? MIN(listing_due_ns(watcher), watcher->look_due_ns) : INT64_MAX;
}

void go_heap_watcher_work(struct go_heap_watcher *watcher, int64_t now_ns)
{
    if (now_ns < go_heap_watcher_due_ns(watcher))
        return;
    if (now_ns >= listing_due_ns(watcher))
        list_targets(watcher, now_ns);
    look_at_targets(watcher, now_ns, false);
}

void go_heap_watcher_end_window(struct go_heap_watcher *watcher, int64_t end_ns, bool is_last)
{
    if (!watcher || !watcher->started_ns)
        return;
    if (is_last)
        look_at_targets(watcher, end_ns, true);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, watcher->processes);
    for (struct watched *watched; g_hash_table_iter_next(&iterator, NULL, (void **)&watched);) {
        note_end(watcher, watched, end_ns);
        /* One that is exiting leaves the targets before its end is reported. */
        bool has_left = watched->left_ns && watched->left_ns + AFTERLIFE_NS < end_ns;
        if (!watched->gone_ns || watched->gone_ns > end_ns)
            report(watcher, watched, !has_left && watched->found_ns <= end_ns);
    }
    watcher->started_ns = is_last ? 0 : watcher->started_ns;
}
