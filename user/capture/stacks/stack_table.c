#include "capture/stacks/stack_table.h"

#include <bpf/bpf.h>

#include "base/clock.h"
#include "capture/kernel/undisturbed.h"
#include "capture/tables/missing_code.h"
#include "process/memory.h"
#include "profile/model/copier.h"
#include "profile/model/lock_wait.h"
#include "runtime/interleave.h"
#include "runtime/interpreters.h"

#define UNUSED_LIFE_NS (300 * NS_PER_S)
/* An I/O that is under way refers to a stack that no count has shown for some time. */
#define SHORTEST_LIFE_NS (5 * NS_PER_S)

enum {
    DEEPEST_TRACING_FRAME = 8,
    ITEM_OVERHEAD_BYTES = 48, /* a place in the hash table, and malloc's own */
    /* Stacks leave this part of the pool to the small items that label them. */
    POOL_PER_SPARED_BYTE = 16,
};

struct stack_table {
    struct code_view code;
    struct namer *namer;
    struct user_walker *walker;
    struct descriptions descriptions;
    struct label_quotas *label_quotas;
    int marks_fd;
    struct limits limits;
    GHashTable *items;
    GArray *frames;   /* scratch */
    int64_t swept_ns; /* stands for the present in `used_ns` */
    size_t live_dictionary_bytes;
    GArray *files; /* scratch: the numbers of those in the stack */
    struct memory_pool *pool;
    bool has_forgotten; /* since the dictionary was last replaced */
    int64_t refused_ns;
};

static void destroy_item(void *data)
{
    struct stack_entry *item = data;
    if (item->kind == RECORD_CGROUPS)
        placement_clear(&item->placement);
    if (item->kind == RECORD_THREAD_NAME)
        g_free(item->text);
    if (item->kind == RECORD_DESCRIPTION || item->kind == RECORD_HEAP_FRAMES)
        g_bytes_unref(item->bytes);
    g_free(item);
}

static GBytes *find_description(void *stack_table, uint64_t id);
static void add_read_description(void *stack_table, uint64_t id, const struct description *description,
                                 size_t size);

struct stack_table *stack_table_create(const struct code_view *code, struct namer *namer, int marks_fd,
                                       const struct limits *limits)
{
    struct stack_table *stack_table = g_new(struct stack_table, 1);
    *stack_table = (struct stack_table){
        .code = *code,
        .namer = namer,
        .descriptions = {find_description, add_read_description, stack_table},
        .marks_fd = marks_fd,
        .limits = *limits,
        .items = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, destroy_item),
        .frames = g_array_new(FALSE, FALSE, sizeof(frame_id)),
        .files = g_array_new(FALSE, FALSE, sizeof(uint32_t)),
        .pool = &limits->memory->pools[MEMORY_STACKS],
        .swept_ns = clock_monotonic_ns(),
    };
    stack_table->label_quotas = label_quotas_create(stack_table->pool);
    stack_table->walker = user_walker_create(code, &stack_table->descriptions);
    return stack_table;
}

void stack_table_destroy(struct stack_table *stack_table)
{
    if (!stack_table)
        return;
    user_walker_destroy(stack_table->walker);
    label_quotas_destroy(stack_table->label_quotas);
    g_hash_table_unref(stack_table->items);
    g_array_unref(stack_table->frames);
    g_array_unref(stack_table->files);
    g_free(stack_table);
}

static uint32_t *files_of(struct stack_entry *item)
{
    return (uint32_t *)(item->frames + item->depth);
}

/* For what the item holds besides itself. */
static void charge_item(struct stack_table *stack_table, struct stack_entry *item, size_t bytes)
{
    item->charged_bytes += (uint32_t)bytes;
    memory_pool_charge(stack_table->pool, bytes);
}

/* Its frames and files are those in the scratch arrays. */
static struct stack_entry *add_item(struct stack_table *stack_table, uint64_t id, enum record_kind kind,
                                    bool marked)
{
    GArray *frames = stack_table->frames, *files = stack_table->files;
    size_t frame_bytes = frames->len * sizeof(frame_id), file_bytes = files->len * sizeof(uint32_t);
    struct stack_entry *item = g_malloc(sizeof(*item) + frame_bytes + file_bytes);
    *item = (struct stack_entry){.id = id,
                                 .used_ns = stack_table->swept_ns,
                                 .kind = kind,
                                 .marked = marked,
                                 .file_count = (uint8_t)files->len,
                                 .depth = frames->len};
    if (frame_bytes)
        memcpy(item->frames, frames->data, frame_bytes);
    if (file_bytes)
        memcpy(files_of(item), files->data, file_bytes);
    g_array_set_size(frames, 0);
    g_array_set_size(files, 0);
    const struct stack_entry *replaced = g_hash_table_lookup(stack_table->items, &id);
    memory_pool_give_back(stack_table->pool, replaced ? replaced->charged_bytes : 0);
    charge_item(stack_table, item, ITEM_OVERHEAD_BYTES + sizeof(*item) + frame_bytes + file_bytes);
    namer_charge_dictionary(stack_table->namer);
    g_hash_table_replace(stack_table->items, &item->id, item);
    return item;
}

static void clear_marks(const struct stack_table *stack_table, const __u64 *ids, size_t count)
{
    UNDISTURBED;
    for (size_t i = 0; i < count; i++)
        bpf_map_delete_elem(stack_table->marks_fd, &ids[i]);
}

/* An item that is turned away loses its mark, so that the programs offer it again. */
static void turn_away(struct stack_table *stack_table, __u64 id, bool marked)
{
    memory_pool_note_shortage(stack_table->pool);
    stack_table->refused_ns = clock_monotonic_ns();
    if (marked)
        clear_marks(stack_table, &id, 1);
}

static bool admit(struct stack_table *stack_table, __u64 id, enum record_kind kind)
{
    bool is_stack = kind == RECORD_USER_STACK || kind == RECORD_RAW_STACK;
    if (memory_pool_has_room(stack_table->pool,
                             is_stack ? stack_table->pool->limit_bytes / POOL_PER_SPARED_BYTE : 0))
        return true;
    turn_away(stack_table, id, kind != RECORD_RAW_STACK);
    return false;
}

/* Takes over `bytes`. */
static void add_bytes(struct stack_table *stack_table, uint64_t id, enum record_kind kind, GBytes *bytes,
                      bool marked)
{
    struct stack_entry *item = add_item(stack_table, id, kind, marked);
    item->bytes = bytes;
    charge_item(stack_table, item, bytes ? 2 * ITEM_OVERHEAD_BYTES + g_bytes_get_size(bytes) : 0);
}

static GBytes *find_bytes(struct stack_table *stack_table, uint64_t id, enum record_kind kind)
{
    const struct stack_entry *item = stack_table_find(stack_table, id, kind);
    return item ? item->bytes : NULL;
}

static GBytes *find_description(void *stack_table, uint64_t id)
{
    return find_bytes(stack_table, id, RECORD_DESCRIPTION);
}

static void add_read_description(void *stack_table, uint64_t id, const struct description *description,
                                 size_t size)
{
    if (admit(stack_table, id, RECORD_DESCRIPTION))
        add_bytes(stack_table, id, RECORD_DESCRIPTION, description_pack(description, size), false);
}

static bool has_any_prefix(const char *name, const char *const *prefixes)
{
    while (*prefixes && !g_str_has_prefix(name, *prefixes))
        prefixes++;
    return *prefixes != NULL;
}

static void measure_kernel_stack(struct stack_entry *item, const struct profile *dictionary)
{
    static const char *const tracing[] = {"bpf_prog_",    "bpf_trace_run", "__bpf_trace_",
                                          "__traceiter_", "bpf_get_stack", NULL};
    /* Handlers, and not the entry code, through which a task also does its own work on the way back. */
    static const char *const handlers[] = {
        "__sysvec_",
        "__common_interrupt",
        "gic_handle_irq",
        "do_interrupt_handler",
        "handle_irq_event",
        "hrtimer_interrupt",
        "__do_softirq",
        "handle_softirqs",
        "irq_work_run",
        "__flush_smp_call_function_queue",
        NULL,
    };
    for (uint32_t i = 0; i < item->depth; i++) {
        const char *name = profile_string(dictionary, profile_frame(dictionary, item->frames[i])->name);
        if (i < DEEPEST_TRACING_FRAME && has_any_prefix(name, tracing))
            item->tracing_depth = (uint8_t)(i + 1);
        if (has_any_prefix(name, handlers))
            item->interrupt_depth = (uint8_t)(i + 1);
    }
}

static struct process *process_of(const struct stack_table *stack_table, const struct record *record)
{
    return process_table_watch(stack_table->code.processes, (pid_t)record->header.pid,
                               (int64_t)record->header.time_ns);
}

static void list_files(GArray *files, struct walked_stack stack)
{
    for (size_t i = 0; i < stack.depth && files->len < UINT8_MAX; i++) {
        uint32_t file = word_file(stack.words[i]);
        guint at = files->len;
        while (at > 0 && g_array_index(files, uint32_t, at - 1) != file)
            at--;
        if (at == 0 && word_kind(stack.words[i]) == WORD_NATIVE)
            g_array_append_val(files, file);
    }
}

/* To the walker, a table that found no room is one whose rules it cannot follow. */
static enum stop_reason find_stop_reason(const struct stack_table *stack_table, struct walked_stack stack)
{
    size_t native_depth = interleave_count_native(stack.words, stack.depth);
    uint64_t last = native_depth ? stack.words[native_depth - 1] : 0;
    const struct code_file *file =
        stack.stop_reason == STOP_UNSUPPORTED_RULE && word_kind(last) == WORD_NATIVE
            ? code_tables_by_number(stack_table->code.tables, word_file(last))
            : NULL;
    return file && file->wanted_nodes ? STOP_NO_MEMORY : MIN(stack.stop_reason, STOP_REASONS - 1);
}

static uint64_t hash_process(const struct process *process)
{
    return hash_word(hash_word(0, (uint64_t)process->pid), (uint64_t)process->since_ns);
}

/* Its frames are those in the scratch array. NULL if their names did not fit. */
static struct stack_entry *add_walked(struct stack_table *stack_table, uint64_t id,
                                      const struct process *process, struct walked_stack stack, bool marked)
{
    if (!memory_pool_has_room(stack_table->pool, 0)) {
        g_array_set_size(stack_table->frames, 0);
        turn_away(stack_table, id, marked);
        return NULL;
    }
    list_files(stack_table->files, stack);
    label_set_id labels =
        stack.labels ? task_labels_intern(stack.labels, stack_table->label_quotas, hash_process(process),
                                          stack_table->swept_ns, namer_dictionary(stack_table->namer))
                     : 0;
    struct stack_entry *entry = add_item(stack_table, id, RECORD_USER_STACK, marked);
    entry->labels = labels;
    entry->is_incomplete = stack.end != WALK_WHOLE && stack.end != WALK_TRUNCATED;
    entry->stop_reason = (uint8_t)find_stop_reason(stack_table, stack);
    return entry;
}

static void add_copy(struct stack_table *stack_table, uint64_t id, const struct stack_copy *copy)
{
    struct walked_stack stack = user_walker_walk(stack_table->walker, copy);
    namer_user_stack(stack_table->namer, copy->process, copy->time_ns, stack, &stack_table->descriptions,
                     stack_table->frames);
    add_walked(stack_table, id, copy->process, stack, false);
}

void stack_table_add_copy(struct stack_table *stack_table, uint64_t id, const struct stack_copy *copy)
{
    if (admit(stack_table, id, RECORD_RAW_STACK))
        add_copy(stack_table, id, copy);
    process_table_keep_to_pool(stack_table->code.processes);
}

uint64_t stack_table_add_task(struct stack_table *stack_table, struct process *process,
                              struct walked_stack stack)
{
    uint64_t hash = hash_word(hash_word(hash_process(process), task_labels_hash(stack.labels)), stack.end);
    hash = hash_word(hash, stack.has_inlined_calls);
    for (size_t i = 0; i < stack.depth; i++)
        hash = hash_word(hash, stack.words[i]);
    uint64_t id = (hash & ~ID_SPARE_BITS) | STACK_FIRST_HASH;
    const struct stack_entry *known = stack_table_find(stack_table, id, RECORD_USER_STACK);
    if ((known && !known->is_provisional) || !admit(stack_table, id, RECORD_RAW_STACK))
        return id;
    bool is_final = namer_user_stack(stack_table->namer, process, stack_table->swept_ns, stack,
                                     &stack_table->descriptions, stack_table->frames);
    struct stack_entry *entry = add_walked(stack_table, id, process, stack, false);
    if (entry)
        entry->is_provisional = !is_final;
    return id;
}

/* BPF cannot read a page that the process has not touched, but it can once that has been read from here. */
static void bring_in_page(const struct process *process, uint64_t address)
{
    uint64_t code;
    AUTO(process_memory) memory = process_memory_open(process->pid, NULL);
    if (memory)
        process_memory_read(memory, address + 1 - sizeof(code), &code, sizeof(code));
}

/* A constant's text may lie in such a page, or end in one. */
static void bring_in_label(const struct process *process, uint64_t address)
{
    if (!address)
        return;
    bring_in_page(process, address + sizeof(uint64_t));
    bring_in_page(process, address + TASK_LABEL_VALUE_BYTES);
}

bool stack_table_is_early(const struct stack_table *stack_table, const struct record *record)
{
    const struct raw_stack *raw = (const void *)record->body;
    /* With no room they have been turned away, and a whole batch would be held back for nothing. */
    return record->header.kind == RECORD_RAW_STACK && raw->heap_frames >= STACK_FIRST_HASH &&
           memory_pool_has_room(stack_table->pool, 0) &&
           !g_hash_table_contains(stack_table->items, &raw->heap_frames);
}

void stack_table_answer_raw_stack(struct stack_table *stack_table, const struct record *record)
{
    const struct raw_stack *raw = (const void *)record->body;
    struct process *process = process_of(stack_table, record);
    if (raw->missing.kind == MISSING_LAYOUT) {
        bring_in_page(process, raw->missing_address);
        runtimes_layout(stack_table->code.runtimes, process, record->header.process);
        return;
    }
    missing_code_supply(&stack_table->code, process, raw, (int64_t)record->header.time_ns);
}

/* The record's stack has just been added, or turned away. */
static void keep_thread_name(struct stack_table *stack_table, struct process *process,
                             const struct record *record)
{
    struct stack_entry *stack = g_hash_table_lookup(stack_table->items, &record->header.id);
    if (!stack)
        return;
    stack->thread_name = record->header.thread_name;
    if (stack->thread_name == THREAD_NAME_UNREAD)
        runtimes_note_thread(stack_table->code.runtimes, process, (pid_t)record->header.tid);
}

static void add_raw_stack(struct stack_table *stack_table, const struct record *record)
{
    const struct raw_stack *raw = (const void *)record->body;
    if (!missing_code_is_at_hand(&stack_table->code, process_of(stack_table, record), raw,
                                 (int64_t)record->header.time_ns))
        return;
    size_t stack_bytes = raw->stack_bytes;
    struct stack_copy copy = {
        .process = process_of(stack_table, record),
        .process_id = record->header.process,
        .time_ns = (int64_t)record->header.time_ns,
        .has_run_on = true,
        .registers = &raw->registers,
        .start = raw->start,
        .middle_bytes = raw->middle_bytes,
        .bytes = raw + 1,
        .size = stack_bytes,
        .far_windows = (const void *)((const char *)(raw + 1) + stack_bytes),
        .far_window_count = raw->far_window_count,
        .heap_frames = find_bytes(stack_table, raw->heap_frames, RECORD_HEAP_FRAMES),
    };
    add_copy(stack_table, record->header.id, &copy);
    keep_thread_name(stack_table, copy.process, record);
}

/* Takes the words of labels off the stack's end. False if a label's description has not come. */
static bool take_labels(struct stack_table *stack_table, const struct process *process,
                        struct walked_stack *stack, struct task_labels *labels)
{
    bool has_all = true;
    *labels = (struct task_labels){0};
    stack->labels = labels;
    while (stack->depth && word_kind(stack->words[stack->depth - 1]) == WORD_LABEL) {
        uint64_t payload = stack->words[--stack->depth] & WORD_PAYLOAD_MASK;
        GBytes *packed = word_is_label_loss(payload) ? NULL : find_description(stack_table, payload);
        if (packed) {
            struct described_function label = description_unpack(packed);
            task_labels_add(labels, label.pieces[PIECE_NAME], label.pieces[PIECE_FILE],
                            (unsigned)label.facts);
        } else if (word_is_label_loss(payload)) {
            task_labels_lose(labels, payload % (1 << LABEL_LOSS_BITS));
            bring_in_label(process, payload >> LABEL_LOSS_BITS);
        } else {
            task_labels_lose(labels, LABELS_UNREAD);
            has_all = false;
        }
    }
    return has_all;
}

static void add_user_stack(struct stack_table *stack_table, const struct record *record)
{
    struct process *process = process_of(stack_table, record);
    struct walked_stack stack = {(const __u64 *)record->body, record->size / sizeof(__u64),
                                 record->header.end, .stop_reason = record->header.stop_reason};
    struct task_labels labels;
    bool is_labelled = stack.depth && word_kind(stack.words[stack.depth - 1]) == WORD_LABEL;
    bool has_all_labels = !is_labelled || take_labels(stack_table, process, &stack, &labels);
    bool is_final = namer_user_stack(stack_table->namer, process, (int64_t)record->header.time_ns, stack,
                                     &stack_table->descriptions, stack_table->frames);
    struct stack_entry *entry = add_walked(stack_table, record->header.id, process, stack, true);
    if (!entry)
        return;
    entry->is_provisional = !is_final || !has_all_labels;
    keep_thread_name(stack_table, process, record);
}

const char *stack_table_thread_name(struct stack_table *stack_table, struct process *process,
                                    const struct stack_entry *stack, struct sampled_thread thread)
{
    uint64_t name_id = stack ? stack->thread_name : THREAD_NAME_UNREAD;
    const struct stack_entry *name =
        name_id ? stack_table_find(stack_table, name_id, RECORD_THREAD_NAME) : NULL;
    thread.has_first_name = name_id == THREAD_NAME_FIRST;
    thread.other_name = name ? name->text : NULL;
    return runtimes_thread_name(stack_table->code.runtimes, process, &thread);
}

static void add_waker(struct stack_table *stack_table, const struct record *record)
{
    const struct waker_record *body = (const void *)record->body;
    g_autofree char *comm = g_strndup(body->thread_name, TASK_NAME_BYTES);
    const char *name = NULL;
    if (body->tid)
        name = stack_table_thread_name(
            stack_table, process_of(stack_table, record),
            stack_table_find(stack_table, body->waker.user_stack, RECORD_USER_STACK),
            (struct sampled_thread){
                .tid = (pid_t)body->tid, .time_ns = (int64_t)record->header.time_ns, .comm = comm});
    name = name ? name : comm;
    if (strncmp(name, body->waker.name, TASK_NAME_BYTES) != 0) {
        g_autofree char *marker = g_strconcat(MARKER_THREAD_PREFIX, name, "]", NULL);
        frame_id frame = profile_add_named_frame(namer_dictionary(stack_table->namer), marker, FRAME_MARKER);
        g_array_append_val(stack_table->frames, frame);
    }
    add_item(stack_table, record->header.id, RECORD_WAKER, true)->waker = body->waker;
}

void stack_table_add_record(struct stack_table *stack_table, const struct record *record)
{
    uint64_t id = record->header.id;
    enum record_kind kind = record->header.kind;
    /* Sent again by another CPU, or after its mark was pushed out. */
    struct stack_entry *item = g_hash_table_lookup(stack_table->items, &id);
    if (item && !(item->is_provisional && kind == RECORD_USER_STACK)) {
        item->marked = true;
        item->used_ns = stack_table->swept_ns;
    } else if (kind != RECORD_NAME_WANTED && !item && !admit(stack_table, id, kind)) {
        return;
    } else if (kind == RECORD_RAW_STACK) {
        add_raw_stack(stack_table, record);
    } else if (kind == RECORD_USER_STACK) {
        add_user_stack(stack_table, record);
    } else if (kind == RECORD_KERNEL_STACK) {
        namer_kernel_stack(stack_table->namer, (const __u64 *)record->body, record->size / sizeof(__u64),
                           stack_table->frames);
        measure_kernel_stack(add_item(stack_table, id, kind, true), namer_dictionary(stack_table->namer));
    } else if (kind == RECORD_THREAD_NAME) {
        item = add_item(stack_table, id, kind, true);
        item->text = thread_name_text((const __u64 *)record->body, record->size / sizeof(__u64));
        charge_item(stack_table, item, 2 * record->size);
    } else if (kind == RECORD_DESCRIPTION) {
        add_bytes(stack_table, id, kind, description_pack((const void *)record->body, record->size), true);
    } else if (kind == RECORD_HEAP_FRAMES) {
        add_bytes(stack_table, id, kind, g_bytes_new(record->body, record->size), true);
    } else if (kind == RECORD_NAME_WANTED) {
        runtimes_note_thread(stack_table->code.runtimes, process_of(stack_table, record),
                             (pid_t)record->header.tid);
    } else if (kind == RECORD_WAKER) {
        add_waker(stack_table, record);
    } else if (kind == RECORD_PEER) {
        memcpy(&add_item(stack_table, id, kind, true)->peer, record->body, sizeof(struct peer));
    } else if (kind == RECORD_CGROUPS) {
        item = add_item(stack_table, id, kind, true);
        item->placement = placement_parse((const char *)record->body, record->size);
        charge_item(stack_table, item, 2 * record->size);
    }
}

const struct stack_entry *stack_table_find(struct stack_table *stack_table, uint64_t id,
                                           enum record_kind kind)
{
    struct stack_entry *item = g_hash_table_lookup(stack_table->items, &id);
    if (!item || item->kind != kind)
        return NULL;
    item->used_ns = stack_table->swept_ns;
    return item;
}

size_t stack_table_note_sample(struct stack_table *stack_table, uint64_t id)
{
    struct stack_entry *item = g_hash_table_lookup(stack_table->items, &id);
    if (!item || item->was_sampled)
        return 0;
    item->was_sampled = true;
    return item->depth;
}

bool stack_table_has_refused(const struct stack_table *stack_table)
{
    /* Counts that were made just before the last sweep belong to this window. */
    return stack_table->refused_ns && stack_table->refused_ns > stack_table->swept_ns - SHORTEST_LIFE_NS;
}

void stack_table_shrink_dictionary(struct stack_table *stack_table)
{
    bool has_grown = profile_memory_bytes(namer_dictionary(stack_table->namer)) >=
                     stack_table->live_dictionary_bytes + stack_table->limits.dictionary_bytes;
    if (!has_grown && !(stack_table->has_forgotten && memory_pool_is_crowded(stack_table->pool)))
        return;
    stack_table->has_forgotten = false;
    AUTO(profile) old = namer_replace_dictionary(stack_table->namer);
    AUTO(copier) copier = copier_create(namer_dictionary(stack_table->namer), old);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, stack_table->items);
    for (void *value; g_hash_table_iter_next(&iterator, NULL, &value);) {
        struct stack_entry *item = value;
        for (uint32_t i = 0; i < item->depth; i++)
            item->frames[i] = copier_frame(copier, item->frames[i]);
        item->labels = copier_labels(copier, item->labels);
    }
    stack_table->live_dictionary_bytes = profile_memory_bytes(namer_dictionary(stack_table->namer));
    namer_charge_dictionary(stack_table->namer);
}

static void note_files_used(const struct stack_table *stack_table, struct stack_entry *item)
{
    for (unsigned i = 0; item->was_sampled && i < item->file_count; i++)
        code_tables_by_number(stack_table->code.tables, files_of(item)[i]);
    item->was_sampled = false;
}

/* An item goes in two steps. First its mark is cleared, so that the programs send it again if they meet it;
 * only when a later window has not used it either can no count still refer to it. */
void stack_table_sweep(struct stack_table *stack_table)
{
    bool crowded = g_hash_table_size(stack_table->items) > stack_table->limits.kept_ids ||
                   memory_pool_is_crowded(stack_table->pool);
    g_autoptr(GArray) unmarked = g_array_new(FALSE, FALSE, sizeof(__u64));
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, stack_table->items);
    for (void *value; g_hash_table_iter_next(&iterator, NULL, &value);) {
        struct stack_entry *item = value;
        note_files_used(stack_table, item);
        bool is_recent =
            stack_table->swept_ns - item->used_ns < (crowded ? SHORTEST_LIFE_NS : UNUSED_LIFE_NS);
        if (is_recent && !(item->is_provisional && item->marked))
            continue;
        if (!item->marked) {
            memory_pool_give_back(stack_table->pool, item->charged_bytes);
            stack_table->has_forgotten = true;
            g_hash_table_iter_remove(&iterator);
            continue;
        }
        item->marked = false;
        item->used_ns = stack_table->swept_ns;
        g_array_append_val(unmarked, item->id);
    }
    if (unmarked->len)
        clear_marks(stack_table, (const __u64 *)unmarked->data, unmarked->len);
    stack_table->swept_ns = clock_monotonic_ns();
}
