#include "capture/stacks/known.h"

#include <bpf/bpf.h>

#include "base/clock.h"
#include "capture/load/undisturbed.h"
#include "capture/tables/missing_code.h"
#include "process/memory.h"
#include "profile/model/copier.h"

#define UNUSED_LIFE_NS (300 * NS_PER_S)
/* An I/O that is under way refers to a stack that no count has shown for some time. */
#define SHORTEST_LIFE_NS (5 * NS_PER_S)

enum {
    DEEPEST_TRACING_FRAME = 8
};

struct known {
    struct code_view code;
    struct namer *namer;
    struct user_walker *walker;
    int marks_fd;
    struct limits limits;
    GHashTable *items;
    GArray *frames;   /* scratch */
    int64_t swept_ns; /* stands for the present in `used_ns` */
    size_t live_dictionary_bytes;
};

static void destroy_item(void *data)
{
    struct known_item *item = data;
    if (item->kind == RECORD_CGROUPS)
        placement_clear(&item->placement);
    if (item->kind == RECORD_THREAD_NAME)
        g_free(item->text);
    g_free(item);
}

struct known *known_create(const struct code_view *code, struct namer *namer, int marks_fd,
                           const struct limits *limits)
{
    struct known *known = g_new(struct known, 1);
    *known = (struct known){
        .code = *code,
        .namer = namer,
        .walker = user_walker_create(code),
        .marks_fd = marks_fd,
        .limits = *limits,
        .items = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, destroy_item),
        .frames = g_array_new(FALSE, FALSE, sizeof(frame_id)),
        .swept_ns = clock_monotonic_ns(),
    };
    return known;
}

void known_destroy(struct known *known)
{
    if (!known)
        return;
    user_walker_destroy(known->walker);
    g_hash_table_unref(known->items);
    g_array_unref(known->frames);
    g_free(known);
}

/* Its frames are those in the scratch array. */
static struct known_item *add_item(struct known *known, uint64_t id, enum record_kind kind, bool marked)
{
    size_t frame_bytes = known->frames->len * sizeof(frame_id);
    struct known_item *item = g_malloc(sizeof(*item) + frame_bytes);
    *item = (struct known_item){
        .id = id, .used_ns = known->swept_ns, .kind = kind, .marked = marked, .depth = known->frames->len};
    if (frame_bytes)
        memcpy(item->frames, known->frames->data, frame_bytes);
    g_array_set_size(known->frames, 0);
    g_hash_table_replace(known->items, &item->id, item);
    return item;
}

static bool has_any_prefix(const char *name, const char *const *prefixes)
{
    while (*prefixes && !g_str_has_prefix(name, *prefixes))
        prefixes++;
    return *prefixes != NULL;
}

static void measure_kernel_stack(struct known_item *item, const struct profile *dictionary)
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

static struct process *process_of(const struct known *known, const struct record *record)
{
    return process_table_watch(known->code.processes, (pid_t)record->header.pid,
                               (int64_t)record->header.time_ns);
}

void known_add_copy(struct known *known, uint64_t id, const struct stack_copy *copy)
{
    namer_user_stack(known->namer, copy->process, copy->time_ns, user_walker_walk(known->walker, copy),
                     known->frames);
    add_item(known, id, RECORD_USER_STACK, false);
}

/* BPF cannot read a page that the process has not touched, but it can once that has been read from here. */
static void bring_in_page(const struct process *process, uint64_t address)
{
    uint64_t code;
    AUTO(process_memory) memory = process_memory_open(process->pid, NULL);
    if (memory)
        process_memory_read(memory, address + 1 - sizeof(code), &code, sizeof(code));
}

void known_answer_raw_stack(struct known *known, const struct record *record)
{
    const struct raw_stack *raw = (const void *)record->body;
    struct process *process = process_of(known, record);
    if (raw->missing.kind == MISSING_LAYOUT) {
        bring_in_page(process, raw->missing_address);
        java_layout(known->code.java, process, record->header.process);
        return;
    }
    missing_code_supply(&known->code, process, raw, (int64_t)record->header.time_ns);
}

/* The record's stack has just been added. */
static void keep_thread_name(struct known *known, struct process *process, const struct record *record)
{
    struct known_item *stack = g_hash_table_lookup(known->items, &record->header.id);
    stack->thread_name = record->header.thread_name;
    if (stack->thread_name == THREAD_NAME_UNREAD)
        java_note_thread(known->code.java, process, (pid_t)record->header.tid);
}

static void add_raw_stack(struct known *known, const struct record *record)
{
    const struct raw_stack *raw = (const void *)record->body;
    if (!missing_code_is_at_hand(&known->code, process_of(known, record), raw,
                                 (int64_t)record->header.time_ns))
        return;
    size_t stack_bytes = record->size - sizeof(*raw) - raw->far_window_count * sizeof(struct far_window);
    struct stack_copy copy = {
        .process = process_of(known, record),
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
    };
    known_add_copy(known, record->header.id, &copy);
    keep_thread_name(known, copy.process, record);
}

static void add_user_stack(struct known *known, const struct record *record)
{
    struct process *process = process_of(known, record);
    struct walked_stack stack = {(const __u64 *)record->body, record->size / sizeof(__u64),
                                 record->header.end};
    namer_user_stack(known->namer, process, (int64_t)record->header.time_ns, stack, known->frames);
    add_item(known, record->header.id, RECORD_USER_STACK, true);
    keep_thread_name(known, process, record);
}

void known_add_record(struct known *known, const struct record *record)
{
    uint64_t id = record->header.id;
    enum record_kind kind = record->header.kind;
    /* Sent again by another CPU, or after its mark was pushed out. */
    struct known_item *item = g_hash_table_lookup(known->items, &id);
    if (item) {
        item->marked = true;
        item->used_ns = known->swept_ns;
    } else if (kind == RECORD_RAW_STACK) {
        add_raw_stack(known, record);
    } else if (kind == RECORD_USER_STACK) {
        add_user_stack(known, record);
    } else if (kind == RECORD_KERNEL_STACK) {
        namer_kernel_stack(known->namer, (const __u64 *)record->body, record->size / sizeof(__u64),
                           known->frames);
        measure_kernel_stack(add_item(known, id, kind, true), namer_dictionary(known->namer));
    } else if (kind == RECORD_THREAD_NAME) {
        add_item(known, id, kind, true)->text =
            thread_name_text((const __u64 *)record->body, record->size / sizeof(__u64));
    } else if (kind == RECORD_NAME_WANTED) {
        java_note_thread(known->code.java, process_of(known, record), (pid_t)record->header.tid);
    } else if (kind == RECORD_WAKER) {
        memcpy(&add_item(known, id, kind, true)->waker, record->body, sizeof(struct waker));
    } else if (kind == RECORD_PEER) {
        memcpy(&add_item(known, id, kind, true)->peer, record->body, sizeof(struct peer));
    } else if (kind == RECORD_CGROUPS) {
        add_item(known, id, kind, true)->placement =
            placement_parse((const char *)record->body, record->size);
    }
}

const struct known_item *known_find(struct known *known, uint64_t id, enum record_kind kind)
{
    struct known_item *item = g_hash_table_lookup(known->items, &id);
    if (!item || item->kind != kind)
        return NULL;
    item->used_ns = known->swept_ns;
    return item;
}

void known_shrink_dictionary(struct known *known)
{
    if (profile_memory_bytes(namer_dictionary(known->namer)) <
        known->live_dictionary_bytes + known->limits.dictionary_bytes)
        return;
    AUTO(profile) old = namer_replace_dictionary(known->namer);
    AUTO(copier) copier = copier_create(namer_dictionary(known->namer), old);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, known->items);
    for (void *value; g_hash_table_iter_next(&iterator, NULL, &value);) {
        struct known_item *item = value;
        for (uint32_t i = 0; i < item->depth; i++)
            item->frames[i] = copier_frame(copier, item->frames[i]);
    }
    known->live_dictionary_bytes = profile_memory_bytes(namer_dictionary(known->namer));
}

static void clear_marks(const struct known *known, const GArray *ids)
{
    UNDISTURBED;
    for (guint i = 0; i < ids->len; i++)
        bpf_map_delete_elem(known->marks_fd, &g_array_index(ids, __u64, i));
}

/* An item goes in two steps. First its mark is cleared, so that the programs send it again if they meet it;
 * only when a later window has not used it either can no count still refer to it. */
void known_sweep(struct known *known)
{
    bool crowded = g_hash_table_size(known->items) > known->limits.kept_ids;
    g_autoptr(GArray) unmarked = g_array_new(FALSE, FALSE, sizeof(__u64));
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, known->items);
    for (void *value; g_hash_table_iter_next(&iterator, NULL, &value);) {
        struct known_item *item = value;
        if (known->swept_ns - item->used_ns < (crowded ? SHORTEST_LIFE_NS : UNUSED_LIFE_NS))
            continue;
        if (!item->marked) {
            g_hash_table_iter_remove(&iterator);
            continue;
        }
        item->marked = false;
        item->used_ns = known->swept_ns;
        g_array_append_val(unmarked, item->id);
    }
    if (unmarked->len)
        clear_marks(known, unmarked);
    known->swept_ns = clock_monotonic_ns();
}
