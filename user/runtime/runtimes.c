#include "runtime/runtimes.h"

#include <errno.h>

#include "base/clock.h"
#include "base/guard.h"
#include "base/notice.h"
#include "include/stack_word.h"
#include "runtime/interpreters.h"

/* Enough for a hundred JVMs of a few builds. */
#define WARM_UP_NS (2 * NS_PER_S)

#define LAST_ROW (RUNTIME_ROWS - 1)

/* Of a process that has mapped a runtime's file or run generated code. */
struct process_runtimes {
    struct process *process;
    uint64_t id;                  /* its key in the map of layouts */
    bool is_searched;             /* for the runtimes' files, among the mappings that it has now */
    bool is_published;            /* the map holds `layout` */
    bool awaits_reading;          /* it is attached to without waiting for a walk to meet its code */
    unsigned ranks[RUNTIME_ROWS]; /* of the files that were attached to */
    bool has_jit;                 /* an interpreter has described its generated code there */
    struct code_layout layout;
    struct perf_map_habits habits; /* asked for until they have advice */
    struct attachment *attachments[RUNTIME_ROWS];
};

struct runtimes {
    const struct runtime_host *host;
    struct runtime_reader *readers[RUNTIME_ROWS];
    GHashTable *by_process;
    bool has_failed_to_publish;
    struct code_layout outdated; /* the last that was given for a copy that was too old */
};

static void detach(struct process_runtimes *held, enum runtime_row row)
{
    if (held->attachments[row])
        runtime_table[row]->detach(g_steal_pointer(&held->attachments[row]));
}

static void destroy_held(void *held)
{
    for (enum runtime_row row = 0; row < RUNTIME_ROWS; row++)
        detach(held, row);
    g_free(held);
}

struct runtimes *runtimes_create(const struct runtime_host *host)
{
    struct runtimes *runtimes = g_new0(struct runtimes, 1);
    runtimes->host = host;
    runtimes->by_process = g_hash_table_new_full(NULL, NULL, NULL, destroy_held);
    for (enum runtime_row row = 0; row < RUNTIME_ROWS; row++) {
        if (runtime_table[row]->create)
            runtimes->readers[row] = runtime_table[row]->create(host);
    }
    return runtimes;
}

void runtimes_destroy(struct runtimes *runtimes)
{
    if (!runtimes)
        return;
    g_hash_table_unref(runtimes->by_process);
    for (enum runtime_row row = 0; row < RUNTIME_ROWS; row++) {
        if (runtimes->readers[row])
            runtime_table[row]->destroy(runtimes->readers[row]);
    }
    g_free(runtimes);
}

static void expect(const struct runtimes *runtimes, enum runtime_row row)
{
    if (runtimes->readers[row] && runtimes->readers[row]->uses_walker)
        runtimes->host->request_walker(runtimes->host, runtime_table[row]->walker);
}

void runtimes_expect_all(struct runtimes *runtimes)
{
    for (enum runtime_row row = 0; row < RUNTIME_ROWS; row++)
        expect(runtimes, row);
}

char *runtimes_expect_program(struct runtimes *runtimes, const char *path)
{
    for (enum runtime_row row = 0; row < RUNTIME_ROWS; row++) {
        const struct runtime *runtime = runtime_table[row];
        char *library = runtime->library_of_launcher ? runtime->library_of_launcher(path) : NULL;
        if (library) {
            expect(runtimes, row);
            return library;
        }
    }
    return NULL;
}

static struct process_runtimes *find_held(const struct runtimes *runtimes, const struct process *process)
{
    return g_hash_table_lookup(runtimes->by_process, process);
}

static struct process_runtimes *find_or_add_held(struct runtimes *runtimes, struct process *process)
{
    struct process_runtimes *held = find_held(runtimes, process);
    if (!held) {
        held = g_new0(struct process_runtimes, 1);
        held->process = process;
        g_hash_table_insert(runtimes->by_process, process, held);
    }
    return held;
}

static bool is_readable(const struct process_runtimes *held, enum runtime_row row)
{
    return held && held->attachments[row] && held->attachments[row]->is_readable;
}

/* The mapping of the runtime's own file, or NULL. */
static const struct mapping *find_file(const struct runtimes *runtimes, struct process *process,
                                       enum runtime_row row)
{
    if (!runtime_table[row]->recognise)
        return NULL;
    size_t count;
    const struct mapping *mappings = process_table_mappings(runtimes->host->processes, process, &count);
    const struct mapping *found = NULL;
    unsigned greatest = 1;
    for (size_t i = 0; i < count; i++) {
        unsigned rank =
            mappings[i].file ? runtime_table[row]->recognise(mappings[i].file->reference.path) : 0;
        if (rank >= greatest) {
            greatest = rank;
            found = &mappings[i];
        }
    }
    return found;
}

static void search(const struct runtimes *runtimes, struct process_runtimes *held)
{
    if (held->is_searched)
        return;
    held->is_searched = true;
    for (enum runtime_row row = 0; row < RUNTIME_ROWS; row++) {
        if (is_readable(held, row))
            continue;
        detach(held, row);
        unsigned setbacks = guard_setbacks();
        const struct mapping *mapping = find_file(runtimes, held->process, row);
        bool is_engines = runtime_table[row]->interpreter && runtime_table[row]->walker != WALKER_NATIVE;
        if (mapping || is_engines) {
            expect(runtimes, row);
            held->ranks[row] = mapping ? runtime_table[row]->recognise(mapping->file->reference.path) : 0;
            held->attachments[row] =
                runtime_table[row]->attach(runtimes->readers[row], held->process, mapping);
        }
        if (is_engines && !is_readable(held, row))
            detach(held, row);
        if (!is_readable(held, row) && guard_setbacks() != setbacks)
            held->is_searched = false;
    }
}

static void tell_of_failure(struct runtimes *runtimes, int failure)
{
    if (runtimes->has_failed_to_publish)
        return;
    runtimes->has_failed_to_publish = true;
    notice(
        "cannot tell the kernel how to walk a process's generated code (%s); until that succeeds, its stacks "
        "are walked late and may be incomplete",
        failure == E2BIG ? "too many processes run such code" : g_strerror(failure));
}

/* With NULL, removes the one that is there. Returns 0 or an errno. */
static int store_layout(const struct runtime_host *host, uint64_t id, const struct code_layout *layout)
{
    return host->publish(host, "layouts", &id, sizeof(id), layout, sizeof(*layout));
}

/* While a process has no layout, the programs send its stacks here, and each of them leads to another try. */
static void withdraw(struct runtimes *runtimes, struct process_runtimes *held)
{
    held->is_published = false;
    int failure = store_layout(runtimes->host, held->id, NULL);
    if (failure && failure != ENOENT)
        tell_of_failure(runtimes, failure);
}

/* A layout that cannot be stored takes the one before it away too. */
static void publish(struct runtimes *runtimes, struct process_runtimes *held)
{
    held->is_published = true;
    int failure = store_layout(runtimes->host, held->id, &held->layout);
    if (failure) {
        tell_of_failure(runtimes, failure);
        withdraw(runtimes, held);
    }
}

/* A file with no table sends its stacks to user space, where those of a runtime may come too late. */
static void load_files(const struct runtime_host *host, struct process *process)
{
    size_t count;
    const struct mapping *mappings = process_table_mappings(host->processes, process, &count);
    for (size_t i = 0; i < count; i++)
        host->load_file(host, process, &mappings[i]);
}

static bool holds_any(const struct runtimes *runtimes, struct process *process)
{
    for (enum runtime_row row = 0; row < RUNTIME_ROWS; row++) {
        if (find_file(runtimes, process, row))
            return true;
    }
    return false;
}

static bool read_layout(struct process_runtimes *held, enum runtime_row row)
{
    const struct runtime *runtime = runtime_table[row];
    return is_readable(held, row) && runtime->read_layout &&
           runtime->read_layout(held->attachments[row], &held->layout);
}

/* Without the hint, only a walk that reaches the interpreter's loop has its frames. */
static void expect_interpreter(const struct runtime_host *host, struct process *process,
                               const struct mapping *mapping)
{
    if (!mapping || !mapping->file || !interpreters_may_be_in(mapping->file->reference.path))
        return;
    uint32_t pid = (uint32_t)process->pid;
    host->publish(host, "library_hints", &pid, sizeof(pid), &mapping->start, sizeof(mapping->start));
    host->load_file(host, process, mapping);
}

/* Of the files whose tables are loaded. */
static bool interprets_with_generated_code(const struct runtime_host *host, struct process *process)
{
    size_t count;
    const struct mapping *mappings = process_table_mappings(host->processes, process, &count);
    bool interprets = false, generates = false;
    for (size_t i = 0; i < count; i++) {
        generates |= !mappings[i].file && !mappings[i].is_vdso && mappings[i].start <= INT64_MAX;
        interprets |= mappings[i].file && host->find_interpreter(host, process, &mappings[i], false);
    }
    return interprets && generates;
}

void runtimes_warm_up(struct runtimes *runtimes, struct process *process)
{
    size_t count;
    const struct mapping *mappings = process_table_mappings(runtimes->host->processes, process, &count);
    for (size_t i = 0; i < count; i++)
        expect_interpreter(runtimes->host, process, &mappings[i]);
    if (!holds_any(runtimes, process)) {
        /* Until it has a layout, each of its samples would cost a copy of the stack. */
        if (interprets_with_generated_code(runtimes->host, process))
            runtimes_layout(runtimes, process, (uint64_t)process->pid);
        return;
    }
    struct process_runtimes *held = find_or_add_held(runtimes, process);
    search(runtimes, held);
    for (enum runtime_row row = 0; row < RUNTIME_ROWS; row++) {
        if (held->is_published || !read_layout(held, row))
            continue;
        load_files(runtimes->host, process);
        held->id = (uint64_t)process->pid;
        publish(runtimes, held);
    }
}

struct round {
    struct runtimes *runtimes;
    int64_t deadline_ns;
};

static void warm_up_in_time(struct process *process, void *data)
{
    const struct round *round = data;
    if (process->watched && process->scanned_ns && clock_monotonic_ns() < round->deadline_ns)
        runtimes_warm_up(round->runtimes, process);
}

void runtimes_warm_up_running(struct runtimes *runtimes)
{
    process_table_for_each(runtimes->host->processes, warm_up_in_time,
                           &(struct round){runtimes, clock_monotonic_ns() + WARM_UP_NS});
}

/* An interpreter's generated code may lie in a new mapping, or be called from it. */
static void redescribe_jit(struct runtimes *runtimes, struct process_runtimes *held)
{
    struct jit_code codes[JIT_CODES] = {0};
    if (!held || !held->is_published || !held->has_jit || held->layout.walker != WALKER_NATIVE ||
        !interpreters_describe_jit(runtimes->host, held->process, codes) ||
        memcmp(codes, held->layout.jit_codes, sizeof(codes)) == 0)
        return;
    memcpy(held->layout.jit_codes, codes, sizeof(codes));
    publish(runtimes, held);
}

void runtimes_note_mapping(struct runtimes *runtimes, struct process *process,
                           const struct mapping_report *report)
{
    if (!report->file.path)
        return;
    const struct runtime_host *host = runtimes->host;
    if (interpreters_may_be_in(report->file.path))
        expect_interpreter(
            host, process,
            process_table_find_mapping(host->processes, process, report->start, report->time_ns));
    struct process_runtimes *held = find_held(runtimes, process);
    redescribe_jit(runtimes, held);
    bool holds_runtime = false;
    for (enum runtime_row row = 0; row < RUNTIME_ROWS; row++) {
        if (!runtime_table[row]->recognise ||
            (!is_readable(held, row) && !runtime_table[row]->recognise(report->file.path)))
            continue;
        holds_runtime = true;
        expect(runtimes, row);
        if (runtime_table[row]->read && host->read_events) {
            held = find_or_add_held(runtimes, process);
            held->awaits_reading = true;
        }
        /* It was attached to before it had loaded the file that tells which it is. */
        if (is_readable(held, row) && runtime_table[row]->recognise(report->file.path) > held->ranks[row])
            detach(held, row);
        /* A program that has run other generated code may load a runtime later. */
        if (held && !is_readable(held, row)) {
            held->is_searched = false;
            withdraw(runtimes, held);
        }
    }
    if (!holds_runtime)
        return;
    const struct mapping *mapping =
        process_table_find_mapping(host->processes, process, report->start, report->time_ns);
    if (mapping)
        host->load_file(host, process, mapping);
}

void runtimes_forget_process(struct runtimes *runtimes, struct process *process)
{
    struct process_runtimes *held = find_held(runtimes, process);
    if (!held)
        return;
    withdraw(runtimes, held);
    g_hash_table_remove(runtimes->by_process, process);
}

void runtimes_let_go(struct runtimes *runtimes, int64_t time_ns)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, runtimes->by_process);
    for (void *value; g_hash_table_iter_next(&iterator, NULL, &value);) {
        const struct process_runtimes *held = value;
        for (enum runtime_row row = 0; row < RUNTIME_ROWS; row++) {
            if (held->attachments[row] && runtime_table[row]->let_go &&
                process_had_left(held->process, time_ns))
                runtime_table[row]->let_go(held->attachments[row]);
        }
    }
}

/* False if it serves for this walk only. */
static bool choose_layout(const struct runtimes *runtimes, struct process_runtimes *held)
{
    held->has_jit = false;
    for (enum runtime_row row = 0; row < RUNTIME_ROWS; row++) {
        if (held->attachments[row] && runtime_table[row]->choose_layout)
            return runtime_table[row]->choose_layout(held->attachments[row], &held->layout);
    }
    held->layout = (struct code_layout){.generated = GENERATED_HAS_FRAME_POINTER};
    unsigned setbacks = guard_setbacks();
    held->has_jit = interpreters_describe_jit(runtimes->host, held->process, held->layout.jit_codes);
    return guard_setbacks() == setbacks;
}

const struct code_layout *runtimes_layout(struct runtimes *runtimes, struct process *process, uint64_t id)
{
    struct process_runtimes *held = find_or_add_held(runtimes, process);
    if (held->is_published)
        return &held->layout;
    held->id = id;
    search(runtimes, held);
    if (choose_layout(runtimes, held) && held->is_searched)
        publish(runtimes, held);
    if (held->is_published && held->layout.walker != WALKER_NATIVE)
        load_files(runtimes->host, process);
    return &held->layout;
}

const struct code_layout *runtimes_past_layout(struct runtimes *runtimes, struct process *process,
                                               uint64_t id, int64_t time_ns)
{
    const struct code_layout *layout = runtimes_layout(runtimes, process, id);
    const struct process_runtimes *held = find_held(runtimes, process);
    for (enum runtime_row row = 0; row < RUNTIME_ROWS; row++) {
        const struct runtime *runtime = runtime_table[row];
        if (layout->walker == WALKER_NATIVE || layout->walker != runtime->walker)
            continue;
        if (!runtime->may_walk_copy || runtime->may_walk_copy(held->attachments[row], time_ns))
            break;
        runtimes->outdated =
            (struct code_layout){.generated = GENERATED_UNKNOWN, .unknown_word = layout->unknown_word};
        return &runtimes->outdated;
    }
    return layout;
}

#define RETURN_IF_OWN(NAME, name)                                                                            \
    if (word_kind(word) >= WORD_##NAME##_FIRST && word_kind(word) <= WORD_##NAME##_LAST)                     \
        return ROW_##NAME;

/* RUNTIME_ROWS if it is no runtime's. */
static enum runtime_row row_of_word(__u64 word)
{
    RUNTIME_MACHINES(RETURN_IF_OWN)
    return RUNTIME_ROWS;
}

static void refresh(struct runtimes *runtimes, struct process_runtimes *held, enum runtime_row row)
{
    /* Until a walk has met its code, nothing waits for a layout. */
    if (!held->id || !runtime_table[row]->refresh || !runtime_table[row]->refresh(held->attachments[row]))
        return;
    if (read_layout(held, row))
        publish(runtimes, held);
    else
        withdraw(runtimes, held);
}

size_t runtimes_name_words(struct runtimes *runtimes, struct process *process, const __u64 *words,
                           size_t count, struct profile *dictionary, GArray *frames)
{
    enum runtime_row row = row_of_word(words[0]);
    if (row == RUNTIME_ROWS) {
        frame_id id =
            profile_add_frame(dictionary, &(struct frame){.name = profile_intern(dictionary, NAME_UNKNOWN),
                                                          .flags = FRAME_UNNAMED});
        g_array_append_val(frames, id);
        return 1;
    }
    struct process_runtimes *held = find_held(runtimes, process);
    if (!is_readable(held, row))
        return runtime_table[row]->name_words(NULL, words, count, dictionary, frames);
    refresh(runtimes, held, row);
    return runtime_table[row]->name_words(held->attachments[row], words, count, dictionary, frames);
}

static struct perf_map_habits find_habits(const struct process_runtimes *held)
{
    for (enum runtime_row row = 0; row < RUNTIME_ROWS; row++) {
        if (held->attachments[row] && runtime_table[row]->perf_map_habits)
            return runtime_table[row]->perf_map_habits(held->attachments[row]);
    }
    return (struct perf_map_habits){0};
}

static const struct late_naming *late_naming(void)
{
    return runtime_table[LAST_ROW]->late_naming;
}

frame_id runtimes_stand_in(struct runtimes *runtimes, struct process *process,
                           const struct generated_frame *frame, struct profile *dictionary)
{
    struct process_runtimes *held = find_or_add_held(runtimes, process);
    if (!held->attachments[LAST_ROW])
        held->attachments[LAST_ROW] =
            runtime_table[LAST_ROW]->attach(runtimes->readers[LAST_ROW], process, NULL);
    if (!held->habits.advice)
        held->habits = find_habits(held);
    return late_naming()->stand_in(held->attachments[LAST_ROW], &held->habits, frame, dictionary);
}

bool runtimes_has_stand_ins(const struct runtimes *runtimes)
{
    return late_naming()->has_stand_ins(runtimes->readers[LAST_ROW]);
}

int64_t runtimes_next_look_ns(const struct runtimes *runtimes)
{
    return late_naming()->next_look_ns(runtimes->readers[LAST_ROW]);
}

bool runtimes_look(struct runtimes *runtimes)
{
    return late_naming()->look(runtimes->readers[LAST_ROW]);
}

void runtimes_name_reused(struct runtimes *runtimes, struct profile *profile, GArray *frames, int64_t time_ns)
{
    late_naming()->name_reused(runtimes->readers[LAST_ROW], profile, frames, time_ns);
}

struct profile *runtimes_name_profile(struct runtimes *runtimes, struct profile *profile)
{
    return late_naming()->name_profile(runtimes->readers[LAST_ROW], profile);
}

void runtimes_note_thread(struct runtimes *runtimes, struct process *process, pid_t tid)
{
    const struct process_runtimes *held = find_held(runtimes, process);
    for (enum runtime_row row = 0; row < RUNTIME_ROWS; row++) {
        if (is_readable(held, row) && runtime_table[row]->note_thread)
            runtime_table[row]->note_thread(held->attachments[row], tid);
    }
}

void runtimes_note_sleeper(struct runtimes *runtimes, struct process *process, pid_t tid, int64_t since_ns,
                           int64_t seen_ns)
{
    const struct process_runtimes *held = find_held(runtimes, process);
    for (enum runtime_row row = 0; row < RUNTIME_ROWS; row++) {
        if (is_readable(held, row) && runtime_table[row]->note_sleeper)
            runtime_table[row]->note_sleeper(held->attachments[row], tid, since_ns, seen_ns);
    }
}

const char *runtimes_thread_name(struct runtimes *runtimes, struct process *process,
                                 const struct sampled_thread *thread)
{
    const struct process_runtimes *held = find_held(runtimes, process);
    const char *name = NULL;
    for (enum runtime_row row = 0; row < RUNTIME_ROWS; row++) {
        if (!name && is_readable(held, row) && runtime_table[row]->thread_name)
            name = runtime_table[row]->thread_name(held->attachments[row], thread);
    }
    return name;
}

bool runtimes_are_read_from(const char *path)
{
    for (enum runtime_row row = 0; row < RUNTIME_ROWS; row++) {
        if (runtime_table[row]->read && runtime_table[row]->recognise(path))
            return true;
    }
    return false;
}

struct attachment *runtimes_attachment(struct runtimes *runtimes, struct process *process,
                                       enum runtime_row row)
{
    const struct process_runtimes *held = find_held(runtimes, process);
    return is_readable(held, row) ? held->attachments[row] : NULL;
}

const struct runtime_host *runtimes_host(const struct runtimes *runtimes)
{
    return runtimes->host;
}

void runtimes_look_for_read(struct runtimes *runtimes, struct process *process)
{
    for (enum runtime_row row = 0; row < RUNTIME_ROWS; row++) {
        if (runtime_table[row]->read && find_file(runtimes, process, row))
            find_or_add_held(runtimes, process)->awaits_reading = true;
    }
}

GPtrArray *runtimes_list_read(struct runtimes *runtimes)
{
    GPtrArray *processes = g_ptr_array_new();
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, runtimes->by_process);
    for (void *value; g_hash_table_iter_next(&iterator, NULL, &value);) {
        struct process_runtimes *held = value;
        if (held->awaits_reading && !held->process->ended_ns)
            search(runtimes, held);
        bool is_read = false;
        for (enum runtime_row row = 0; row < RUNTIME_ROWS; row++)
            is_read |= is_readable(held, row) && runtime_table[row]->read;
        if (is_read)
            g_ptr_array_add(processes, held->process);
    }
    return processes;
}

bool runtimes_read(struct runtimes *runtimes, struct process *process, const struct reading_request *request)
{
    struct process_runtimes *held = find_held(runtimes, process);
    bool is_starting = false;
    for (enum runtime_row row = 0; row < RUNTIME_ROWS; row++) {
        if (!is_readable(held, row) || !runtime_table[row]->read)
            continue;
        /* Threads' names need it, and where no stacks are taken nothing else would read it. */
        if (!held->id && !process->ended_ns && request->events & ~request->probed & EVENT_BIT(EVENT_ALLOC))
            read_layout(held, row);
        is_starting |= runtime_table[row]->read(held->attachments[row], request);
    }
    return is_starting;
}

void runtimes_find_probes(struct object_file *object, uint64_t events, probe_visitor *visit, void *data)
{
    for (enum runtime_row row = 0; row < RUNTIME_ROWS; row++) {
        if (runtime_table[row]->find_probes)
            runtime_table[row]->find_probes(object, events, visit, data);
    }
}

void runtimes_read_note(struct runtimes *runtimes, struct process *process, struct reader note,
                        const struct reading_request *request)
{
    const struct process_runtimes *held = find_held(runtimes, process);
    for (enum runtime_row row = 0; row < RUNTIME_ROWS; row++) {
        if (runtime_table[row]->read_note)
            runtime_table[row]->read_note(is_readable(held, row) ? held->attachments[row] : NULL, note,
                                          request);
    }
}
