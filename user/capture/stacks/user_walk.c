#include "capture/stacks/user_walk.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/guarded_io.h"
#include "bpf/runtime/dispatch.h"
#include "bpf/runtime/go/labelled.h"
#include "bpf/runtime/interpreters.h"
#include "process/memory.h"
#include "process/procfs.h"
#include "runtime/go/labels.h"
#include "runtime/interleave.h"

struct user_walker {
    struct code_view code;
    const struct stack_copy *copy;
    /* Opened on need. A pool's sleepers have the same methods, so one view serves all the copies of its
     * process that are older than it. */
    struct process_memory *memory, *view;
    uint64_t viewed_process_id;
    int64_t viewed_ns;
    struct descriptions descriptions;
    bool may_read_heap, has_read_heap; /* for an engine, in the walk in hand */
    struct heap_note notes[HEAP_NOTES];
    struct task_labels labels;
    struct walk walk;
};

static void close_memory(struct user_walker *walker)
{
    g_clear_pointer(&walker->view, process_memory_destroy);
    g_clear_pointer(&walker->memory, process_memory_destroy);
}

static bool read_live(struct user_walker *walker, uint64_t address, void *buffer, size_t size)
{
    const struct stack_copy *copy = walker->copy;
    if (copy->process_id != walker->viewed_process_id || copy->time_ns >= walker->viewed_ns)
        close_memory(walker);
    if (!walker->memory && !copy->process->replaced) {
        walker->memory = process_memory_open(copy->process->pid, NULL);
        walker->view = walker->memory ? process_memory_view(walker->memory) : NULL;
        walker->viewed_process_id = copy->process_id;
        walker->viewed_ns = clock_monotonic_ns();
    }
    return walker->view && process_memory_read(walker->view, address, buffer, size);
}

static bool has_slept_since(const struct stack_copy *copy)
{
    struct procfs_status status;
    return procfs_read_status(copy->sleeper, &status, NULL) && status.state != 'R' &&
           status.switches == copy->switches;
}

/* From its file, since the process may have gone or become another program. */
static bool read_code(struct user_walker *walker, uint64_t address, void *buffer, size_t size)
{
    struct process *process = walker->copy->process;
    const struct mapping *mapping =
        process_table_find_mapping(walker->code.processes, process, address, walker->copy->time_ns);
    struct code_file *file =
        mapping ? code_tables_for_mapping(walker->code.tables, process->pid, mapping) : NULL;
    if (!file)
        return false;
    uint64_t offset = mapping->file_offset + (address - mapping->start);
    const struct object_file *object =
        code_tables_open_object(walker->code.tables, walker->code.processes, file, process);
    return object && guarded_pread(object_file_fd(object), buffer, size, offset) == (ssize_t)size;
}

static bool is_all_zero(const char *bytes, size_t size)
{
    return bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0;
}

/* NULL unless all the bytes were copied, within one part of the stack. */
static const void *find_in_copy(const struct stack_copy *copy, uint64_t address, size_t size)
{
    uint64_t offset = address - copy->start, part_end = copy->size;
    if (copy->middle_bytes && offset < RAW_STACK_INNER_BYTES) {
        part_end = RAW_STACK_INNER_BYTES;
    } else if (copy->middle_bytes && offset - RAW_STACK_INNER_BYTES < copy->middle_bytes) {
        offset += RAW_STACK_MAX_BYTES - RAW_STACK_INNER_BYTES;
    } else if (copy->middle_bytes) {
        offset -= copy->middle_bytes;
        part_end = RAW_STACK_MAX_BYTES;
    }
    return offset < part_end && size <= part_end - offset ? (const char *)copy->bytes + offset : NULL;
}

static const void *find_far_window(const struct stack_copy *copy, uint64_t start)
{
    for (size_t i = 0; i < copy->far_window_count; i++)
        if (copy->far_windows[i].start == start)
            return copy->far_windows[i].bytes;
    return NULL;
}

WALK_INLINE bool walk_read(struct walk *walk, __u64 address, void *buffer, __u32 size)
{
    struct user_walker *walker = walk->environment;
    const struct stack_copy *copy = walker->copy;
    if (buffer == &walk->code_before)
        return read_code(walker, address, buffer, size);
    /* These first: Go's heap may lie in the copy too, in a chunk that was zeroed for one absent page. */
    const void *copied = buffer == walk->window ? find_far_window(copy, address) : NULL;
    if (!copied)
        copied = find_in_copy(copy, address, size);
    if (copied) {
        memcpy(buffer, copied, size);
        /* What could not be copied was left as zeroes, which must not pass for the end of a stack. */
        return buffer != walk->window || !is_all_zero(buffer, size);
    }
    if (buffer != walk->window)
        return read_live(walker, address, buffer, size);
    /* The walker's window is for stacks alone, and a stack is never read after its moment. */
    return copy->sleeper && read_live(walker, address, buffer, size) && has_slept_since(copy);
}

WALK_FUNCTION(int, walk_find_region, struct walk *walk, __u64 address)
{
    struct user_walker *walker = walk->environment;
    struct process *process = walker->copy->process;
    const struct mapping *mapping =
        process_table_find_mapping(walker->code.processes, process, address, walker->copy->time_ns);
    walk->region = (struct code_region){0};
    if (!mapping)
        return 0;
    const struct code_file *file = code_tables_for_mapping(walker->code.tables, process->pid, mapping);
    /* A later mapping may cover part of this one, so the answer holds for this page only. */
    walk->region.start = address & ~4095ULL;
    walk->region.end = walk->region.start + 4096;
    if (file) {
        walk->region.file_offset = code_file_offset(file, mapping, walk->region.start);
        walk->region.table = file->image.table;
    }
    walk->region.kind = walk->region.table.file  ? REGION_FILE
                        : mapping->file && !file ? REGION_UNLOADED
                                                 : REGION_GENERATED;
    return 1;
}

WALK_INLINE const struct unwind_node *walk_find_node(struct walk *walk, __u32 file, __u32 node)
{
    return code_tables_node(((struct user_walker *)walk->environment)->code.tables, file, node);
}

WALK_INLINE const struct unwind_rule *walk_find_rule(struct walk *walk, __u32 rule)
{
    return code_tables_rule(((struct user_walker *)walk->environment)->code.tables, rule);
}

WALK_INLINE const struct code_layout *walk_find_layout(struct walk *walk)
{
    struct user_walker *walker = walk->environment;
    const struct stack_copy *copy = walker->copy;
    /* A copy's age is judged once, at the runtime's first frame. */
    if (copy->has_run_on && walk->state_owner == WALKER_NATIVE)
        return runtimes_past_layout(walker->code.runtimes, copy->process, walk->process, copy->time_ns);
    return runtimes_layout(walker->code.runtimes, copy->process, walk->process);
}

WALK_INLINE const struct interpreter_layout *walk_find_interpreter(struct walk *walk, __u32 file)
{
    const struct code_file *found =
        code_tables_by_number(((struct user_walker *)walk->environment)->code.tables, file);
    return found ? found->interpreter : NULL;
}

WALK_INLINE void walk_describe(struct walk *walk, __u64 id)
{
    const struct descriptions *known = &((struct user_walker *)walk->environment)->descriptions;
    if (known->find(known->data, id))
        return;
    const uint32_t room_bytes = DESCRIPTION_MOST_ROOM_BYTES;
    g_autofree struct description *description = g_malloc(sizeof(*description) + room_bytes);
    *description = (struct description){.facts = walk->heap.description.facts, .room_bytes = room_bytes};
    for (enum description_piece piece = 0; piece < PIECES; piece++) {
        description->sizes[piece] = MIN(walk->heap.description.sizes[piece], piece_room(room_bytes, piece));
        if (!walk_read(walk, walk->heap.piece_addresses[piece],
                       (char *)(description + 1) + piece_start(room_bytes, piece), description->sizes[piece]))
            return;
    }
    known->add(known->data, id, description, sizeof(*description) + room_bytes);
}

WALK_INLINE bool walk_is_described(struct walk *walk, __u64 id)
{
    const struct descriptions *known = &((struct user_walker *)walk->environment)->descriptions;
    return known->find(known->data, id) != NULL;
}

WALK_INLINE void walk_describe_built(struct walk *walk, __u64 id, struct built_description *built)
{
    const struct descriptions *known = &((struct user_walker *)walk->environment)->descriptions;
    if (!walk_is_described(walk, id))
        known->add(known->data, id, &built->description, sizeof(built->description) + sizeof(built->room));
}

WALK_INLINE bool walk_has_fresh_heap(struct walk *walk)
{
    struct user_walker *walker = walk->environment;
    walker->has_read_heap = walker->may_read_heap;
    return walker->may_read_heap;
}

WALK_INLINE __u64 walk_recall(struct walk *walk, __u64 key)
{
    return heap_note_value(&((struct user_walker *)walk->environment)->notes[key % HEAP_NOTES], key);
}

WALK_INLINE void walk_remember(struct walk *walk, __u64 key, __u64 value)
{
    ((struct user_walker *)walk->environment)->notes[key % HEAP_NOTES] = heap_note_of(key, value);
}

/* If the thread has run meanwhile, they may be other frames than it had. */
static void add_sleepers_heap_frames(struct user_walker *walker)
{
    struct walk *walk = &walker->walk;
    __u32 native_depth = walk->depth;
    walk_heaps(walk);
    if (!has_slept_since(walker->copy))
        walk->depth = native_depth;
}

static void add_sampled_heap_frames(struct walk *walk, GBytes *sampled)
{
    size_t count = g_bytes_get_size(sampled) / sizeof(__u64);
    const __u64 *words = g_bytes_get_data(sampled, NULL);
    for (size_t i = interleave_count_native(words, count); i < count && has_room_for_frame(walk); i++)
        walk_push(walk, words[i]);
}

/* NULL if it has none. The heap is never read late. */
static const struct task_labels *read_labels(struct user_walker *walker)
{
    struct walk *walk = &walker->walk;
    uint64_t first_word, address = walk->go.label_form ? go_find_labels(walk) : 0;
    if (!address)
        return NULL;
    walker->labels = (struct task_labels){0};
    bool is_at_hand = walker->copy->sleeper && read_live(walker, address, &first_word, sizeof(first_word));
    if (is_at_hand)
        go_labels_read(walker->view, address, walk->go.label_form & UNWIND_GO_LABELS_ARE_SLICE,
                       &walker->labels);
    if (!is_at_hand || !has_slept_since(walker->copy))
        walker->labels = (struct task_labels){.loss = LABELS_UNREAD};
    return &walker->labels;
}

struct user_walker *user_walker_create(const struct code_view *code, const struct descriptions *descriptions)
{
    struct user_walker *walker = g_new0(struct user_walker, 1);
    walker->descriptions = *descriptions;
    walker->code = *code;
    walker->walk.environment = walker;
    return walker;
}

void user_walker_destroy(struct user_walker *walker)
{
    if (walker)
        close_memory(walker);
    g_free(walker);
}

static void walk_stack(struct user_walker *walker, bool may_read_heap)
{
    struct walk *walk = &walker->walk;
    walker->may_read_heap = may_read_heap;
    walker->has_read_heap = false;
    walk->registers = *walker->copy->registers;
    walk_begin(walk, walker->copy->process_id);
    walk_to_end(walk);
}

struct walked_stack user_walker_walk(struct user_walker *walker, const struct stack_copy *copy)
{
    struct walk *walk = &walker->walk;
    walker->copy = copy;
    walk_stack(walker, copy->sleeper);
    if (walker->has_read_heap && !has_slept_since(copy))
        walk_stack(walker, false);
    if (copy->sleeper && walk->loops.count)
        add_sleepers_heap_frames(walker);
    else if (copy->heap_frames)
        add_sampled_heap_frames(walk, copy->heap_frames);
    struct walked_stack stack = {walk->words, walk->depth, walk->end, .stop_reason = walk->stop_reason};
    stack.labels = read_labels(walker);
    return stack;
}

uint64_t user_stack_pointer(const struct user_registers *registers)
{
    return registers->general[REGISTER_SP];
}
