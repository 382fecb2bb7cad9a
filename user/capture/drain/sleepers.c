#include "capture/drain/sleepers.h"

#include "capture/kernel/skeleton.h"
#include "capture/load/programs.h"
#include "process/memory.h"

enum {
    MAX_STACK_BYTES = 1 << 20,
};

struct copied_sleeper {
    const struct sleeper *sleeper;
    uint64_t start;
    size_t size;
    uint8_t bytes[];
};

struct sleeper_scan {
    struct capture_bpf *skeleton;
    GByteArray *records;
    size_t copied_to;  /* an offset in the records */
    GPtrArray *copies; /* of stacks that stood still while they were read */
    /* Stacks are copied before any is walked, since a walk may have to build a table. */
    size_t batch_bytes;
};

struct sleeper_scan *sleepers_scan(struct capture_bpf *skeleton, const struct bpf_program *iterator,
                                   size_t batch_bytes, GError **error)
{
    GByteArray *records = programs_iterate(iterator, error);
    if (!records)
        return NULL;
    struct sleeper_scan *scan = g_new(struct sleeper_scan, 1);
    *scan = (struct sleeper_scan){skeleton, records, 0, g_ptr_array_new_with_free_func(g_free), batch_bytes};
    return scan;
}

void sleeper_scan_destroy(struct sleeper_scan *scan)
{
    if (!scan)
        return;
    g_ptr_array_unref(scan->copies);
    g_byte_array_unref(scan->records);
    g_free(scan);
}

static const struct sleeper *next_sleeper(const GByteArray *scan, size_t *offset)
{
    if (*offset + offsetof(struct sleeper, switches) > scan->len)
        return NULL;
    const struct sleeper *sleeper = (const void *)(scan->data + *offset);
    *offset += sleeper->needs_walk ? sizeof(*sleeper) : offsetof(struct sleeper, switches);
    return sleeper;
}

static struct copied_sleeper *copy_stack(const struct sleeper *sleeper)
{
    const uint64_t chunk_mask = RAW_STACK_CHUNK_BYTES - 1;
    uint64_t start = (user_stack_pointer(&sleeper->registers) - RED_ZONE_BYTES) & ~chunk_mask;
    size_t size = sleeper->stack_top > start
                      ? MIN((sleeper->stack_top - start + chunk_mask) & ~chunk_mask, MAX_STACK_BYTES)
                      : 0;
    struct copied_sleeper *copy = g_malloc0(sizeof(*copy) + size);
    *copy = (struct copied_sleeper){sleeper, start, size};
    const struct thread_identity *thread = &sleeper->tally.key.thread;
    AUTO(process_memory)
    memory = size ? process_memory_open_thread((pid_t)thread->pid, (pid_t)thread->tid, NULL) : NULL;
    /* A page that cannot be read stays zero. */
    for (size_t at = 0; memory && at < size; at += RAW_STACK_CHUNK_BYTES)
        at += process_memory_read_some(memory, start + at, copy->bytes + at, size - at);
    return copy;
}

static bool drop_those_that_ran(struct sleeper_scan *scan, GError **error)
{
    g_autoptr(GByteArray) recheck = programs_iterate(scan->skeleton->progs.recheck_sleepers, error);
    if (!recheck)
        return false;
    g_autoptr(GHashTable) asleep = g_hash_table_new(g_int64_hash, g_int64_equal);
    struct still_asleep *threads = (void *)recheck->data;
    for (size_t i = 0; i < recheck->len / sizeof(*threads); i++)
        g_hash_table_add(asleep, &threads[i]);
    for (guint i = scan->copies->len; i-- > 0;) {
        const struct sleeper *sleeper = ((const struct copied_sleeper *)scan->copies->pdata[i])->sleeper;
        const struct still_asleep *thread =
            g_hash_table_lookup(asleep, &(uint64_t){sleeper->tally.key.thread.tid});
        if (!thread || thread->switches != sleeper->switches)
            g_ptr_array_remove_index_fast(scan->copies, i);
    }
    return true;
}

bool sleepers_copy(struct sleeper_scan *scan, GError **error)
{
    size_t batch_bytes = 0;
    for (const struct sleeper *sleeper;
         batch_bytes < scan->batch_bytes && (sleeper = next_sleeper(scan->records, &scan->copied_to));) {
        if (!sleeper->needs_walk || sleeper->tally.key.user_stack == STACK_NONE)
            continue;
        struct copied_sleeper *copy = copy_stack(sleeper);
        g_ptr_array_add(scan->copies, copy);
        batch_bytes += copy->size;
    }
    return !scan->copies->len || drop_those_that_ran(scan, error);
}

static void walk_copy(const struct copied_sleeper *copied, const struct code_view *code,
                      struct stack_table *stack_table)
{
    const struct tally *tally = &copied->sleeper->tally;
    int64_t time_ns = (int64_t)tally->value.first_ns;
    struct stack_copy copy = {
        .process = process_table_watch(code->processes, (pid_t)tally->key.thread.pid, time_ns),
        .process_id = tally->key.thread.process,
        .time_ns = time_ns,
        .sleeper = (pid_t)tally->key.thread.tid,
        .switches = copied->sleeper->switches,
        .registers = &copied->sleeper->registers,
        .start = copied->start,
        .bytes = copied->bytes,
        .size = copied->size,
    };
    stack_table_add_copy(stack_table, tally->key.user_stack, &copy);
    runtimes_note_thread(code->runtimes, copy.process, (pid_t)tally->key.thread.tid);
}

static void tell_runtimes(const struct sleeper_scan *scan, const struct code_view *code)
{
    size_t offset = 0;
    for (const struct sleeper *sleeper; (sleeper = next_sleeper(scan->records, &offset));) {
        const struct thread_identity *thread = &sleeper->tally.key.thread;
        int64_t time_ns = (int64_t)sleeper->tally.value.first_ns;
        if (sleeper->blocked_ns)
            runtimes_note_sleeper(code->runtimes,
                                  process_table_watch(code->processes, (pid_t)thread->pid, time_ns),
                                  (pid_t)thread->tid, time_ns - (int64_t)sleeper->whole_blocked_ns, time_ns);
    }
}

bool sleepers_walk(struct sleeper_scan *scan, const struct code_view *code, struct stack_table *stack_table,
                   GError **error)
{
    tell_runtimes(scan, code);
    do {
        for (guint i = 0; i < scan->copies->len; i++)
            walk_copy(scan->copies->pdata[i], code, stack_table);
        g_ptr_array_set_size(scan->copies, 0);
        if (scan->copied_to + offsetof(struct sleeper, switches) > scan->records->len)
            return true;
    } while (sleepers_copy(scan, error));
    return false;
}

static struct tally make_tally(const struct sleeper *sleeper, enum event_code event, uint64_t detail,
                               uint64_t count, uint64_t time_ns)
{
    struct tally tally = {
        .key = sleeper->tally.key,
        .value = {.count = count, .time_ns = time_ns, .first_ns = sleeper->tally.value.first_ns}};
    tally.key.event = event;
    tally.key.detail = detail;
    tally.key.basis = sleeper->weight == WEIGHT_SURE ? BASIS_EXACT : BASIS_ESTIMATE;
    return tally;
}

static void append_weighted(GArray *tallies, const struct sleeper *sleeper, struct tally tally)
{
    tally.value.count *= sleeper->weight;
    tally.value.time_ns *= sleeper->weight;
    if (tally.value.count || tally.value.time_ns)
        g_array_append_val(tallies, tally);
}

void sleepers_tally(const struct sleeper_scan *scan, struct stack_table *stack_table, bool last,
                    GArray *tallies, GArray *waits)
{
    size_t offset = 0;
    for (const struct sleeper *sleeper; (sleeper = next_sleeper(scan->records, &offset));) {
        /* Its stacks are in use, whether or not it has time to charge. */
        stack_table_find(stack_table, sleeper->tally.key.user_stack, RECORD_USER_STACK);
        stack_table_find(stack_table, sleeper->tally.key.kernel_stack, RECORD_KERNEL_STACK);
        bool counted = last && sleeper->whole_blocked_ns;
        struct tally wakeup = make_tally(sleeper, EVENT_WAKEUP, sleeper->waker, counted, sleeper->blocked_ns);
        if (sleeper->waker == WAKER_NOT_YET && !last)
            wakeup.started_ns = sleeper->started_ns;
        append_weighted(tallies, sleeper,
                        make_tally(sleeper, EVENT_OFFCPU, sleeper->state, counted, sleeper->blocked_ns));
        append_weighted(
            tallies, sleeper,
            make_tally(sleeper, EVENT_RUNQ, sleeper->runq, last && sleeper->runq_ns, sleeper->runq_ns));
        append_weighted(tallies, sleeper, wakeup);
        if (!counted)
            continue;
        struct tally wait = make_tally(sleeper, EVENT_WAKEUP, sleeper->waker, 1, sleeper->whole_blocked_ns);
        wait.started_ns = sleeper->started_ns;
        g_array_append_val(waits, wait);
    }
}
