#include "runtime/hotspot/owners.h"

#include "base/clock.h"
#include "runtime/hotspot/threads.h"

#define MOST_LOCKED_OBJECTS 8
/* Reading all threads for each of many locks would take minutes. So after a reading, the next waits for this
 * many times as long as that took. */
#define PAUSE_FACTOR 4

/* What a clue can be held against. */
struct candidate {
    uint64_t thread;
    uint64_t stack_base, stack_size;
    uint64_t owner_id;
    uint64_t locked_objects[MOST_LOCKED_OBJECTS]; /* those without a monitor; then zeroes */
};

struct owners {
    const struct vm *vm;
    GArray *candidates; /* as last read; one is read again before it is believed */
    int64_t next_reading_ns;
};

struct owners *owners_create(const struct vm *vm)
{
    struct owners *owners = g_new(struct owners, 1);
    *owners = (struct owners){vm, g_array_new(FALSE, FALSE, sizeof(struct candidate)), 0};
    return owners;
}

void owners_destroy(struct owners *owners)
{
    if (!owners)
        return;
    g_array_unref(owners->candidates);
    g_free(owners);
}

static struct candidate read_candidate(const struct vm *vm, uint64_t thread)
{
    const struct vm_schema *s = &vm->schema;
    struct candidate candidate = {
        .thread = thread,
        .stack_base = vm_pointer(vm, thread + s->thread.stack_base),
        .stack_size = vm_pointer(vm, thread + s->thread.stack_size),
        .owner_id = vm_has(s->thread.owner_id) ? vm_pointer(vm, thread + s->thread.owner_id) : 0,
    };
    if (!vm_has(s->thread.lock_stack))
        return candidate;
    uint64_t list = thread + s->thread.lock_stack, slot = list + s->lock_stack.objects;
    uint64_t end = thread + (uint32_t)vm_int(vm, list + s->lock_stack.top);
    for (int i = 0; i < MOST_LOCKED_OBJECTS && slot < end; i++, slot += 8)
        candidate.locked_objects[i] = vm_pointer(vm, slot);
    return candidate;
}

static bool fits(const struct candidate *candidate, const struct owner_clue *clue)
{
    if (clue->owner_id)
        return candidate->owner_id == clue->owner_id;
    if (clue->address)
        return candidate->thread == clue->address ||
               candidate->stack_base - clue->address < candidate->stack_size;
    for (int i = 0; i < MOST_LOCKED_OBJECTS; i++) {
        if (candidate->locked_objects[i] == clue->locked_object)
            return true;
    }
    return false;
}

static pid_t find_among_candidates(const struct owners *owners, const struct owner_clue *clue)
{
    for (guint i = 0; i < owners->candidates->len; i++) {
        const struct candidate *candidate = &g_array_index(owners->candidates, struct candidate, i);
        if (!fits(candidate, clue))
            continue;
        struct candidate now = read_candidate(owners->vm, candidate->thread);
        if (fits(&now, clue))
            return threads_tid_of(owners->vm, now.thread);
    }
    return 0;
}

struct reading {
    const struct vm *vm;
    GArray *candidates;
};

static void add_candidate(pid_t tid G_GNUC_UNUSED, uint64_t thread, void *data)
{
    const struct reading *reading = data;
    struct candidate candidate = read_candidate(reading->vm, thread);
    g_array_append_val(reading->candidates, candidate);
}

static void read_candidates(struct owners *owners)
{
    int64_t start_ns = clock_monotonic_ns();
    AUTO(process_memory) view = process_memory_view(owners->vm->memory);
    struct vm vm = *owners->vm;
    vm.memory = view;
    g_array_set_size(owners->candidates, 0);
    threads_for_each(&vm, add_candidate, &(struct reading){&vm, owners->candidates});
    int64_t end_ns = clock_monotonic_ns();
    owners->next_reading_ns = end_ns + PAUSE_FACTOR * (end_ns - start_ns);
}

pid_t owners_find(struct owners *owners, const struct owner_clue *clue)
{
    if (!clue->address && !clue->owner_id && !clue->locked_object)
        return 0;
    pid_t tid = find_among_candidates(owners, clue);
    if (tid || clock_monotonic_ns() < owners->next_reading_ns)
        return tid;
    read_candidates(owners);
    return find_among_candidates(owners, clue);
}
