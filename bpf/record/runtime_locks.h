/* Asks the runtimes what a thread's sleep on a futex is for. Their code borrows a scratch's walk, for its
 * room and its way to the process's layout. The task need not be the current one, but has the same memory. */
#pragma once

#include "bpf/record/interpreters.h"
#include "bpf/runtime/locks.h"

/* Looking up a process's mappings at every sleep would cost too much. So which interpreter it has is noted,
 * for 2^24 ns: a library, or that one's table, may come late. */
#define LOOK_MOMENT_SHIFT 24
#define NO_INTERPRETER INTERPRETERS
#define INTERPRETER_NOT_NOTED (INTERPRETERS + 1)

enum process_note {
    NOTE_OF_FILE = 1, /* its number, or 0, below the moment of the look */
    NOTE_OF_BIAS,     /* and one more, since it may be 0 */
};

WALK_INLINE __u64 process_note_key(const struct walk *walk, enum process_note note)
{
    return hash_word(~walk->process, note);
}

WALK_INLINE __u64 look_moment(const struct scratch *scratch)
{
    return (__u32)(scratch->tally.value.first_ns >> LOOK_MOMENT_SHIFT);
}

/* If it returns an interpreter, the walk's heap has that one's layout. */
SCRATCH_FUNCTION(scratch, __u32, recall_interpreter, struct scratch *scratch, __u64 takes_old_note)
{
    if (!scratch)
        return NO_INTERPRETER;
    struct walk *walk = &scratch->walk;
    __u64 moment = look_moment(scratch), noted = walk_recall(walk, process_note_key(walk, NOTE_OF_FILE));
    if (noted == moment << 32)
        return NO_INTERPRETER;
    __u64 bias = walk_recall(walk, process_note_key(walk, NOTE_OF_BIAS));
    const struct interpreter_layout *layout =
        (takes_old_note || noted >> 32 == moment) && bias ? walk_find_interpreter(walk, (__u32)noted) : NULL;
    if (!layout)
        return INTERPRETER_NOT_NOTED;
    walk->heap.bias = bias - 1;
    __builtin_memcpy(walk->heap.layout, layout->own, sizeof(walk->heap.layout));
    return (__u32)layout->interpreter;
}

/* As for seek_interpreter: the process's own library, its program, and the library of its parent. */
#define INTERPRETER_PLACES 3

__noinline __u64 find_interpreters_place(__u32 pid, __u32 place)
{
    struct task_struct *task = current_task();
    if (place == 1)
        return TASK_READ(TASK_READ(task, mm), start_code);
    __u32 key = place ? visible_id(TASK_READ(TASK_READ(task, real_parent), group_leader)) : pid;
    const __u64 *hint = bpf_map_lookup_elem(&library_hints, &key);
    return hint ? *hint : 0;
}

/* Notes the walk's region, which holds the address, if that is an interpreter's. With 0, that there is none.
 */
SCRATCH_FUNCTION(scratch, int, note_interpreter, struct scratch *scratch, __u64 address)
{
    if (!scratch)
        return false;
    struct walk *walk = &scratch->walk;
    __u32 file = address && walk->region.kind == REGION_FILE ? walk->region.table.file : 0;
    const struct interpreter_layout *layout = walk_find_interpreter(walk, file);
    if (layout) {
        __u64 offset = address - walk->region.start + walk->region.file_offset;
        walk_remember(walk, process_note_key(walk, NOTE_OF_BIAS),
                      interpreter_bias(layout, address, offset) + 1);
    } else if (address) {
        return false;
    }
    walk_remember(walk, process_note_key(walk, NOTE_OF_FILE), look_moment(scratch) << 32 | file);
    return true;
}

/* Inlined: a program's calls share 512 bytes of stack, and walk_find_region takes a third of them. */
static __always_inline void look_for_interpreter(struct scratch *scratch)
{
    WALK_UNROLL
    for (__u32 place = 0; place < INTERPRETER_PLACES; place++) {
        __u64 address = find_interpreters_place((__u32)scratch->walk.pid, place);
        if (address && walk_find_region(&scratch->walk, address) && note_interpreter(scratch, address))
            return;
    }
    note_interpreter(scratch, 0);
}

static __always_inline bool interpreter_find_lock(struct scratch *scratch)
{
    __u32 interpreter = recall_interpreter(scratch, false);
    if (interpreter == INTERPRETER_NOT_NOTED) {
        look_for_interpreter(scratch);
        interpreter = recall_interpreter(scratch, false);
    }
    if (interpreter == INTERPRETER_RUBY)
        return ruby_sight_lock(&scratch->walk);
    return interpreter == INTERPRETER_CPYTHON &&
           cpython_find_lock(&scratch->walk, scratch->tally.value.first_ns);
}

static __always_inline struct scratch *begin_lock_query(struct task_struct *task)
{
    struct scratch *scratch = scratch_acquire_unlabelled(task);
    if (scratch) {
        scratch->walk.process = scratch->tally.key.thread.process;
        scratch->walk.pid = scratch->tally.key.thread.pid;
        scratch->walk.mm = (__u64)TASK_READ(task, mm);
    }
    return scratch;
}

/* Whether the task's runtime knows what it waits for, which may be no lock. It runs under the run queue's
 * lock, for every sleep on a futex. */
static __always_inline bool runtime_find_lock(struct task_struct *task, const struct futex_wait *futex,
                                              struct lock_sighting *lock)
{
    struct scratch *scratch = begin_lock_query(task);
    if (!scratch)
        return false;
    struct lock_query *query = &scratch->walk.query;
    query->futex = *futex;
    query->lock = (struct lock_sighting){0};
    bool is_known = hotspot_find_lock(&scratch->walk) || interpreter_find_lock(scratch);
    if (is_known)
        *lock = sighting_of(query);
    scratch_release(scratch);
    return is_known;
}

/* Puts a task's stack and thread pointers into the query. */
static __always_inline void query_about(struct walk *walk, struct task_struct *task)
{
    copy_saved_registers(&walk->registers, task);
    walk->query.futex.stack_pointer = walk->registers.general[REGISTER_SP];
    walk->query.futex.thread_pointer = walk->registers.thread_pointer;
}

/* Whether the current task, by waking that waiter, releases its lock. Renews the address of one that has
 * moved. */
static __always_inline bool runtime_confirm_release(struct task_struct *waiter, struct lock_sighting *lock)
{
    bool is_gil = lock->variety == VARIETY_GIL;
    bool is_in_doubt = is_gil || is_java_object(lock->variety) || lock->aside == ASIDE_NEEDS_NEXT;
    struct scratch *scratch = is_in_doubt ? begin_lock_query(waiter) : NULL;
    if (!scratch)
        return true;
    struct walk *walk = &scratch->walk;
    query_about(walk, is_gil ? current_task() : waiter);
    walk->query.lock = *lock;
    bool is_release = is_gil ? recall_interpreter(scratch, true) != INTERPRETER_CPYTHON ||
                                   cpython_confirm_release(walk, scratch->tally.value.first_ns)
                             : hotspot_confirm_release(walk);
    lock->address = walk->query.lock.address;
    scratch_release(scratch);
    return is_release;
}
