#include "runtime/go/goroutines.h"

#include <string.h>
#include <xxhash.h>

#include "base/clock.h"
#include "runtime/go/census.h"
#include "runtime/go/labels.h"
#include "runtime/go/traceback.h"

/* Labels that a goroutine has dropped stay as they are until a whole collection has begun and ended. */
#define SHORTEST_COLLECTION_NS (100 * NS_PER_US)

enum {
    MAX_STACK_BYTES = 256 << 10,
    THREAD_RECORD_BYTES = 1024, /* of the runtime's m, as far as its counts of system calls and calls of C */
    USUAL_LABEL_PAGES = 2,      /* and one for each label */
    TRIES = 4,
    LIST_TRIES = 3,
};

struct goroutines {
    struct go_process process;
    uint64_t newest_id;
};

struct look {
    struct go_process *process;
    struct go_traceback traceback;
    struct task_labels labels;
    uint8_t stacks[2][MAX_STACK_BYTES];
};

struct goroutines *goroutines_open(struct object_file *object, uint64_t bias, struct process_memory *memory,
                                   GError **error)
{
    AUTO(goroutines) goroutines = g_new0(struct goroutines, 1);
    goroutines->process = (struct go_process){.memory = memory, .bias = bias};
    return object_go_program(object, &goroutines->process.program, error) ? g_steal_pointer(&goroutines)
                                                                          : NULL;
}

void goroutines_destroy(struct goroutines *goroutines)
{
    if (!goroutines)
        return;
    go_program_clear(&goroutines->process.program);
    process_memory_destroy(goroutines->process.memory);
    g_free(goroutines);
}

static void read_labels(struct look *look, const struct go_record *record)
{
    look->labels = (struct task_labels){0};
    if (!record->labels)
        return;
    AUTO(process_memory) view = process_memory_view(look->process->memory);
    go_labels_read(view, record->labels, go_labels_are_slice(look->process->program.release), &look->labels);
    size_t pages = USUAL_LABEL_PAGES + look->labels.count;
    go_process_charge(look->process, pages, pages * 4096);
}

/* From Go 1.26 on a system call does not count as a stop, but it still shows in the thread's record. */
static uint64_t mark_thread(struct look *look, const struct go_record *record)
{
    uint8_t thread[THREAD_RECORD_BYTES];
    if (record->status != GO_IN_SYSTEM_CALL ||
        !go_process_read(look->process, record->thread, thread, sizeof(thread)))
        return 0;
    return XXH3_64bits(thread, sizeof(thread));
}

static bool is_unchanged(struct look *look, uint64_t address, const struct go_record *record)
{
    struct go_record again;
    return go_process_read_record(look->process, address, &again) &&
           memcmp(&again, record, sizeof(again)) == 0;
}

/* False if the goroutine has moved. Its count of stops wraps at 256, so one that stops all the time can show
 * the same record twice. Hence the stack is read twice, each time between two reads of the record. */
static bool read_stopped(struct look *look, uint64_t address, const struct go_record *record)
{
    if (record->sp < record->stack_low || record->sp >= record->stack_high)
        return false;
    size_t size = MIN(record->stack_high - record->sp, MAX_STACK_BYTES);
    uint64_t thread = mark_thread(look, record);
    if (!go_process_read(look->process, record->sp, look->stacks[0], size) ||
        !is_unchanged(look, address, record))
        return false;
    read_labels(look, record);
    if (!go_process_read(look->process, record->sp, look->stacks[1], size) ||
        !is_unchanged(look, address, record) || mark_thread(look, record) != thread ||
        memcmp(look->stacks[0], look->stacks[1], size) != 0)
        return false;
    go_traceback_walk(&look->traceback, record, reader_over(look->stacks[0], size));
    return true;
}

/* `record` was read after `since_ns`. False if the labels may have been freed meanwhile. */
static bool read_running(struct look *look, uint64_t address, const struct go_record *record,
                         int64_t since_ns)
{
    struct go_record again;
    go_traceback_outline(&look->traceback, record);
    read_labels(look, record);
    if (!record->labels || clock_monotonic_ns() - since_ns < SHORTEST_COLLECTION_NS ||
        (go_process_read_record(look->process, address, &again) && again.labels == record->labels))
        return true;
    look->labels = (struct task_labels){.loss = LABELS_UNREAD};
    return false;
}

/* One that has moved is looked at anew, and counts as what it is then. False if it has ended. */
static bool see(struct look *look, uint64_t address, struct seen_goroutine *seen)
{
    const struct go_program *program = &look->process->program;
    struct go_record record;
    bool is_read = false;
    for (unsigned try = 1; !is_read && try <= TRIES; try++) {
        int64_t since_ns = clock_monotonic_ns();
        if (!go_process_read_record(look->process, address, &record) || !go_record_state(&record))
            return false;
        seen->is_running = record.status == GO_RUNNING || record.status == GO_COPYING_STACK || try == TRIES;
        is_read = seen->is_running ? read_running(look, address, &record, since_ns)
                                   : read_stopped(look, address, &record);
    }
    bool waits = record.status == GO_WAITING || record.status == GO_LEAKED;
    look->labels.state = go_record_state(&record);
    if (waits && record.wait_reason < program->wait_reason_count)
        look->labels.wait_reason = program->wait_reasons[record.wait_reason];
    seen->words = look->traceback.words;
    seen->depth = look->traceback.depth;
    seen->end = look->traceback.end;
    seen->labels = &look->labels;
    return true;
}

static bool take_census(struct goroutines *goroutines, GArray *choices)
{
    for (unsigned try = 1;; try++) {
        if (go_census_take(&goroutines->process, &goroutines->newest_id, g_array_set_size(choices, 0)))
            return true;
        if (errno != EAGAIN || try == LIST_TRIES)
            return false;
    }
}

bool goroutines_look(struct goroutines *goroutines, struct object_file *object, uint32_t file,
                     goroutine_visitor *visit, void *data)
{
    g_autoptr(GArray) choices = g_array_new(FALSE, FALSE, sizeof(struct go_choice));
    goroutines->process.cost_ns = 0;
    if (!take_census(goroutines, choices))
        return false;
    g_autofree struct look *look = g_malloc(sizeof(*look));
    look->process = &goroutines->process;
    look->traceback = (struct go_traceback){.process = look->process, .object = object, .file = file};
    for (guint i = 0; i < choices->len; i++) {
        const struct go_choice *choice = &g_array_index(choices, struct go_choice, i);
        struct seen_goroutine seen = {.weight = choice->weight};
        if (go_process_is_too_dear(look->process) || see(look, choice->address, &seen))
            visit(&seen, data);
    }
    return true;
}

int64_t goroutines_cost_ns(const struct goroutines *goroutines)
{
    return goroutines->process.cost_ns;
}

char *goroutines_describe_failure(const char *path, const GError *error)
{
    return g_strdup_printf("the pprof labels and goroutines of %s are not read: %s", path, error->message);
}
