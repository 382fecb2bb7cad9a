#include "capture/drain/task_watcher.h"

#include "base/clock.h"
#include "base/guarded_io.h"
#include "capture/drain/go_files.h"
#include "capture/kernel/skeleton.h"
#include "runtime/go/goroutines.h"

/* A process that has just been found is looked at sooner, so that a short one is seen too. */
#define SHORTEST_INTERVAL_NS (10 * NS_PER_MS)
/* The worker has the rings to empty. */
#define LONGEST_ROUND_NS (50 * NS_PER_MS)

struct pace {
    int64_t look_ns;       /* between two looks at a process, on average */
    int64_t listing_ns;    /* between two lists of the targets */
    int64_t time_per_cost; /* either takes at most one part in so many of a CPU */
};

static const struct pace of_record = {200 * NS_PER_MS, 200 * NS_PER_MS, 20};
static const struct pace of_agent = {500 * NS_PER_MS, 2 * NS_PER_S, 100};

/* Goroutines with one stack and one set of labels, as of the last look. */
struct sighting {
    uint64_t stack;
    uint64_t detail; /* enum task_detail */
    uint64_t count;
};

struct watched {
    struct thread_identity identity;
    struct goroutines *goroutines; /* NULL if they cannot be read */
    uint64_t code_address;         /* in the Go program's file */
    int64_t since_ns;              /* its struct process's */
    int64_t found_ns, listed_ns;
    int64_t charged_ns; /* its time has been tallied up to here */
    int64_t due_ns;
    bool has_looked;
    bool is_counted; /* the sightings' counts have been tallied, and only their time is left */
    GArray *sightings;
};

struct task_watcher {
    const struct programs *programs;
    struct code_view code;
    struct stack_table *stack_table;
    const struct pace *pace;
    GArray *tallies;
    GHashTable *processes; /* struct watched, by its identity's `process` */
    bool is_on;
    bool has_listed;
    int64_t listed_ns;
    int64_t listing_due_ns, listing_paid_ns;
    int64_t look_due_ns;
    int64_t cost_ns; /* of the last look at each */
};

static void destroy_watched(void *data)
{
    struct watched *watched = data;
    goroutines_destroy(watched->goroutines);
    g_array_unref(watched->sightings);
    g_free(watched);
}

struct task_watcher *task_watcher_create(const struct programs *programs, const struct code_view *code,
                                         struct stack_table *stack_table, bool continuous, GArray *tallies)
{
    struct task_watcher *watcher = g_new(struct task_watcher, 1);
    *watcher = (struct task_watcher){
        .programs = programs,
        .code = *code,
        .stack_table = stack_table,
        .pace = continuous ? &of_agent : &of_record,
        .tallies = tallies,
        .processes = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, destroy_watched),
        .look_due_ns = INT64_MAX,
    };
    return watcher;
}

void task_watcher_destroy(struct task_watcher *watcher)
{
    if (watcher)
        g_hash_table_unref(watcher->processes);
    g_free(watcher);
}

static struct process *process_of(const struct task_watcher *watcher, const struct watched *watched)
{
    return process_table_watch(watcher->code.processes, (pid_t)watched->identity.pid, watched->found_ns);
}

static void charge(struct task_watcher *watcher, struct watched *watched, int64_t until_ns)
{
    int64_t ended_ns = process_of(watcher, watched)->ended_ns;
    until_ns = ended_ns ? MIN(until_ns, ended_ns) : until_ns;
    if (!watched->has_looked || until_ns <= watched->charged_ns)
        return;
    for (guint i = 0; i < watched->sightings->len; i++) {
        const struct sighting *sighting = &g_array_index(watched->sightings, struct sighting, i);
        struct tally tally = {
            .key = {watched->identity, sighting->stack, .detail = sighting->detail, .event = EVENT_TASKS},
            .value = {.count = watched->is_counted ? 0 : sighting->count,
                      .time_ns = sighting->count * (uint64_t)(until_ns - watched->charged_ns),
                      .first_ns = (uint64_t)watched->found_ns},
        };
        g_array_append_val(watcher->tallies, tally);
    }
    watched->is_counted = true;
    watched->charged_ns = until_ns;
}

/* False if another try may do better. */
static bool attach(struct task_watcher *watcher, struct watched *watched, struct process *process,
                   struct mapping mapping)
{
    unsigned setbacks = guard_setbacks();
    uint32_t number;
    uint64_t bias;
    struct process_memory *memory = process_memory_open(process->pid, NULL);
    struct object_file *object = memory ? go_files_open(&watcher->code, process, &mapping, &number) : NULL;
    if (!object || !object_file_load_bias(object, mapping.start, mapping.file_offset, &bias)) {
        process_memory_destroy(memory);
        return false;
    }
    g_autoptr(GError) error = NULL;
    watched->code_address = mapping.start;
    watched->goroutines = goroutines_open(object, bias, memory, &error);
    if (error && guard_setbacks() == setbacks)
        code_tables_say_once(watcher->code.tables,
                             goroutines_describe_failure(object_file_path(object), error));
    return watched->goroutines || guard_setbacks() == setbacks;
}

static void consider(struct task_watcher *watcher, const struct thread_identity *identity, int64_t now_ns)
{
    struct process *process = process_table_watch(watcher->code.processes, (pid_t)identity->pid, now_ns);
    const struct mapping *mapping = process->ended_ns ? NULL : go_files_find(&watcher->code, process);
    if (!mapping)
        return;
    struct watched found = {.identity = *identity,
                            .since_ns = process->since_ns,
                            .found_ns = now_ns,
                            .listed_ns = now_ns,
                            .charged_ns = MAX(watcher->listed_ns, process->since_ns),
                            .due_ns = now_ns};
    if (!attach(watcher, &found, process, *mapping))
        return;
    struct watched *watched = g_memdup2(&found, sizeof(found));
    watched->sightings = g_array_new(FALSE, FALSE, sizeof(struct sighting));
    g_hash_table_insert(watcher->processes, &watched->identity.process, watched);
}

/* Not so if the report of an exec had not come yet when it was found. It is then dropped, and found again. */
static bool is_same_program(const struct task_watcher *watcher, const struct watched *watched)
{
    const struct process *process = process_of(watcher, watched);
    return process->since_ns == watched->since_ns && !process->ended_ns;
}

static void drop_unlisted(struct task_watcher *watcher, int64_t now_ns)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, watcher->processes);
    for (struct watched *watched; g_hash_table_iter_next(&iterator, NULL, (void **)&watched);) {
        if (watched->listed_ns == now_ns)
            continue;
        charge(watcher, watched, now_ns);
        watcher->cost_ns -= watched->goroutines ? goroutines_cost_ns(watched->goroutines) : 0;
        g_hash_table_iter_remove(&iterator);
    }
}

static bool list_targets(struct task_watcher *watcher, int64_t now_ns, GError **error)
{
    int64_t cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    g_autoptr(GByteArray) listed =
        programs_iterate(programs_skeleton(watcher->programs)->progs.list_targets, error);
    if (!listed)
        return false;
    int64_t cost_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
    int64_t deadline_ns = clock_monotonic_ns() + LONGEST_ROUND_NS;
    bool has_time = true;
    for (size_t i = 0; i < listed->len / sizeof(struct thread_identity); i++) {
        struct thread_identity identity = ((const struct thread_identity *)listed->data)[i];
        identity.tid = 0;
        memset(identity.thread_name, 0, sizeof(identity.thread_name));
        struct watched *watched = g_hash_table_lookup(watcher->processes, &identity.process);
        if (watched) {
            watched->identity = identity;
            watched->listed_ns = is_same_program(watcher, watched) ? now_ns : 0;
        } else if (identity.pid && (has_time = clock_monotonic_ns() < deadline_ns)) {
            consider(watcher, &identity, now_ns);
            process_table_keep_to_pool(watcher->code.processes);
        }
    }
    drop_unlisted(watcher, now_ns);
    watcher->has_listed = true;
    /* Those that had to wait for their turn are charged from the same moment as the others. */
    watcher->listed_ns = has_time ? now_ns : watcher->listed_ns;
    watcher->listing_paid_ns = now_ns + cost_ns * watcher->pace->time_per_cost;
    watcher->listing_due_ns = now_ns + (has_time ? watcher->pace->listing_ns : 2 * LONGEST_ROUND_NS);
    return true;
}

struct visit {
    struct task_watcher *watcher;
    struct process *process;
    GArray *sightings;
};

static void add_sighting(GArray *sightings, struct sighting sighting)
{
    for (guint i = 0; i < sightings->len; i++) {
        struct sighting *same = &g_array_index(sightings, struct sighting, i);
        if (same->stack == sighting.stack && same->detail == sighting.detail) {
            same->count += sighting.count;
            return;
        }
    }
    g_array_append_val(sightings, sighting);
}

static void visit_goroutine(const struct seen_goroutine *goroutine, void *data)
{
    const struct visit *visit = data;
    struct walked_stack stack = {goroutine->words, goroutine->depth, goroutine->end, STOP_RUNTIME_FRAME,
                                 .labels = goroutine->labels};
    uint64_t id = stack.words ? stack_table_add_task(visit->watcher->stack_table, visit->process, stack)
                              : STACK_LOST_WALK_FAILED;
    add_sighting(
        visit->sightings,
        (struct sighting){id, goroutine->is_running ? TASK_IS_RUNNING : TASK_IS_STOPPED, goroutine->weight});
}

/* Those that were there at the last look are taken to be there still, and their time as lost. */
static void lose_sightings(GArray *sightings)
{
    struct sighting lost = {.stack = STACK_LOST_WALK_FAILED};
    for (guint i = 0; i < sightings->len; i++)
        lost.count += g_array_index(sightings, struct sighting, i).count;
    g_array_append_val(g_array_set_size(sightings, 0), lost);
}

static void look(struct task_watcher *watcher, struct watched *watched, int64_t now_ns)
{
    charge(watcher, watched, now_ns);
    struct process *process = process_of(watcher, watched);
    g_autoptr(GArray) sightings = g_array_new(FALSE, FALSE, sizeof(struct sighting));
    struct visit visit = {watcher, process, sightings};
    uint32_t number;
    struct object_file *object = go_files_open(
        &watcher->code, process,
        process_table_find_mapping(watcher->code.processes, process, watched->code_address, now_ns), &number);
    unsigned setbacks = guard_setbacks();
    watcher->cost_ns -= goroutines_cost_ns(watched->goroutines);
    bool is_read = object && goroutines_look(watched->goroutines, object, number, visit_goroutine, &visit);
    bool has_gone = !is_read && (process->ended_ns || (object && errno == ESRCH));
    watcher->cost_ns += goroutines_cost_ns(watched->goroutines);
    if (!is_read && !has_gone && !watched->has_looked)
        code_tables_say_once(
            watcher->code.tables,
            g_strdup_printf(
                "cannot read the goroutines of process %d; it has no time in tasks until they can be",
                process->pid));
    if (has_gone || (is_read && guard_setbacks() == setbacks))
        g_array_append_vals(g_array_set_size(watched->sightings, 0), sightings->data, sightings->len);
    else
        lose_sightings(watched->sightings);
    watched->has_looked = true;
    watched->is_counted = false;
    int64_t interval_ns = CLAMP(now_ns - watched->found_ns, SHORTEST_INTERVAL_NS, watcher->pace->look_ns);
    interval_ns = MAX(interval_ns, watcher->cost_ns * watcher->pace->time_per_cost);
    /* At random, so as not to keep step with the program. */
    watched->due_ns = now_ns + (int64_t)((double)interval_ns * g_random_double_range(0.5, 1.5));
}

static void look_at_those_due(struct task_watcher *watcher, int64_t now_ns)
{
    int64_t deadline_ns = clock_monotonic_ns() + LONGEST_ROUND_NS;
    watcher->look_due_ns = INT64_MAX;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, watcher->processes);
    for (struct watched *watched; g_hash_table_iter_next(&iterator, NULL, (void **)&watched);) {
        if (!watched->goroutines)
            continue;
        if (watched->due_ns <= now_ns && (!watched->has_looked || clock_monotonic_ns() < deadline_ns))
            look(watcher, watched, now_ns);
        watcher->look_due_ns = MIN(watcher->look_due_ns, watched->due_ns);
    }
}

void task_watcher_start(struct task_watcher *watcher, int64_t now_ns)
{
    if (!watcher)
        return;
    watcher->is_on = true;
    watcher->listed_ns = watcher->listing_due_ns = now_ns;
}

void task_watcher_note_exec(struct task_watcher *watcher, int64_t now_ns)
{
    if (watcher && watcher->pace == &of_record)
        watcher->listing_due_ns = MIN(watcher->listing_due_ns, now_ns + SHORTEST_INTERVAL_NS);
}

static int64_t listing_due_ns(const struct task_watcher *watcher)
{
    return MAX(watcher->listing_due_ns, watcher->listing_paid_ns);
}

int64_t task_watcher_due_ns(const struct task_watcher *watcher)
{
    return watcher && watcher->is_on ? MIN(listing_due_ns(watcher), watcher->look_due_ns) : INT64_MAX;
}

bool task_watcher_work(struct task_watcher *watcher, int64_t now_ns, GError **error)
{
    if (now_ns < task_watcher_due_ns(watcher))
        return true;
    bool is_listed = now_ns < listing_due_ns(watcher) || list_targets(watcher, now_ns, error);
    watcher->is_on = is_listed;
    look_at_those_due(watcher, now_ns);
    return is_listed;
}

bool task_watcher_end_window(struct task_watcher *watcher, int64_t end_ns, bool is_last, GError **error)
{
    if (!watcher || !watcher->is_on)
        return true;
    if (!watcher->has_listed && !task_watcher_work(watcher, end_ns, error))
        return false;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, watcher->processes);
    for (struct watched *watched; g_hash_table_iter_next(&iterator, NULL, (void **)&watched);)
        charge(watcher, watched, end_ns);
    watcher->is_on = !is_last;
    return true;
}
