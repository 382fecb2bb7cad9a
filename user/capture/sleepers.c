#include "capture/sleepers.h"

#include "capture/programs.h"
#include "capture/skeleton.h"
#include "process/memory.h"

enum {
    MAX_STACK_BYTES = 1 << 20,
    /* Stacks are copied before any is walked, since a walk may have to build a table. */
    MAX_BATCH_BYTES = 8 << 20,
};

struct copied_sleeper {
    const struct sleeper *sleeper;
    uint64_t start;
    size_t size;
    uint8_t bytes[];
};

GByteArray *sleepers_scan(struct capture_bpf *skeleton, GError **error)
{
    return programs_iterate(skeleton->progs.scan_sleepers, error);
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
    AUTO(process_memory)
    memory = size ? process_memory_open((pid_t)sleeper->tally.key.thread.tid, NULL) : NULL;
    /* A page that cannot be read stays zero. */
    for (size_t at = 0; memory && at < size; at += RAW_STACK_CHUNK_BYTES)
        at += process_memory_read_some(memory, start + at, copy->bytes + at, size - at);
    return copy;
}

static bool walk_batch(GPtrArray *batch, struct capture_bpf *skeleton, const struct code_view *code,
                       struct known *known, GError **error)
{
    if (!batch->len)
        return true;
    g_autoptr(GByteArray) recheck = programs_iterate(skeleton->progs.recheck_sleepers, error);
    if (!recheck)
        return false;
    g_autoptr(GHashTable) asleep = g_hash_table_new(g_int64_hash, g_int64_equal);
    struct still_asleep *threads = (void *)recheck->data;
    for (size_t i = 0; i < recheck->len / sizeof(*threads); i++)
        g_hash_table_add(asleep, &threads[i]);
    for (guint i = 0; i < batch->len; i++) {
        const struct copied_sleeper *copied = batch->pdata[i];
        const struct tally *tally = &copied->sleeper->tally;
        const struct still_asleep *thread = g_hash_table_lookup(asleep, &(uint64_t){tally->key.thread.tid});
        if (!thread || thread->switches != copied->sleeper->switches)
            continue;
        int64_t time_ns = (int64_t)tally->value.first_ns;
        struct process *process = process_table_watch(code->processes, (pid_t)tally->key.thread.pid, time_ns);
        known_add_copy(known, tally->key.user_stack,
                       &(struct stack_copy){
                           .process = process,
                           .process_id = tally->key.thread.process,
                           .time_ns = time_ns,
                           .registers = &copied->sleeper->registers,
                           .start = copied->start,
                           .bytes = copied->bytes,
                           .size = copied->size,
                       });
    }
    g_ptr_array_set_size(batch, 0);
    return true;
}

bool sleepers_walk(const GByteArray *scan, struct capture_bpf *skeleton, const struct code_view *code,
                   struct known *known, GError **error)
{
    g_autoptr(GPtrArray) batch = g_ptr_array_new_with_free_func(g_free);
    size_t offset = 0, batch_bytes = 0;
    for (const struct sleeper *sleeper; (sleeper = next_sleeper(scan, &offset));) {
        if (!sleeper->needs_walk || sleeper->tally.key.user_stack == STACK_NONE)
            continue;
        struct copied_sleeper *copy = copy_stack(sleeper);
        g_ptr_array_add(batch, copy);
        batch_bytes += copy->size;
        if (batch_bytes < MAX_BATCH_BYTES)
            continue;
        if (!walk_batch(batch, skeleton, code, known, error))
            return false;
        batch_bytes = 0;
    }
    return walk_batch(batch, skeleton, code, known, error);
}

static void append_tally(GArray *tallies, const struct sleeper *sleeper, enum event_code event,
                         uint64_t detail, bool counted, uint64_t time_ns)
{
    struct tally tally = {
        sleeper->tally.key,
        {(uint64_t)counted * sleeper->weight, time_ns * sleeper->weight, 0, sleeper->tally.value.first_ns}};
    tally.key.event = event;
    tally.key.detail = detail;
    tally.key.weighted = sleeper->weight > 1;
    if (time_ns || counted)
        g_array_append_val(tallies, tally);
}

void sleepers_tally(const GByteArray *scan, struct known *known, bool last, GArray *tallies, GArray *waits)
{
    size_t offset = 0;
    for (const struct sleeper *sleeper; (sleeper = next_sleeper(scan, &offset));) {
        /* Its stacks are in use, whether or not it has time to charge. */
        known_find(known, sleeper->tally.key.user_stack, RECORD_USER_STACK);
        known_find(known, sleeper->tally.key.kernel_stack, RECORD_KERNEL_STACK);
        bool counted = last && sleeper->whole_blocked_ns;
        append_tally(tallies, sleeper, EVENT_OFFCPU, sleeper->state, counted, sleeper->blocked_ns);
        append_tally(tallies, sleeper, EVENT_RUNQ, sleeper->runq, last && sleeper->runq_ns, sleeper->runq_ns);
        guint before = tallies->len;
        append_tally(tallies, sleeper, EVENT_WAKEUP, sleeper->waker, counted, sleeper->blocked_ns);
        if (tallies->len > before && sleeper->waker == WAKER_NOT_YET && !last)
            g_array_index(tallies, struct tally, before).value.bytes = sleeper->started_ns;
        if (!counted)
            continue;
        struct tally wait = {
            sleeper->tally.key,
            {1, sleeper->whole_blocked_ns, sleeper->started_ns, sleeper->tally.value.first_ns}};
        wait.key.detail = sleeper->waker;
        g_array_append_val(waits, wait);
    }
}
