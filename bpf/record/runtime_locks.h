/* Asks the runtimes what a thread's sleep on a futex is for. Their code borrows a scratch's walk, for its
 * room and its way to the process's layout. The task need not be the current one, but has the same memory. */
#pragma once

#include "bpf/record/interpreters.h"
#include "bpf/runtime/locks.h"

/* A process is looked at again for Python after 2^24 ns, since its library or that one's table may come late.
 */
#define PYTHON_LOOK_SHIFT 24

enum python_note {
    NOTE_PYTHON_FILE = 1, /* its number, or 0, below the moment of the look */
    NOTE_PYTHON_BIAS,     /* and one more, since it may be 0 */
};

WALK_INLINE __u64 python_note_key(const struct walk *walk, enum python_note note)
{
    return hash_word(~walk->process, note);
}

WALK_INLINE __u64 python_moment(const struct scratch *scratch)
{
    return (__u32)(scratch->tally.value.first_ns >> PYTHON_LOOK_SHIFT);
}

enum python_answer {
    PYTHON_IS_ABSENT,
    PYTHON_IS_READY,        /* the walk's heap has its layout */
    PYTHON_IS_TO_BE_SOUGHT, /* the walk has been begun for that */
};

/* Looking up the process's mappings at every sleep would cost too much. */
SCRATCH_FUNCTION(scratch, int, recall_python, struct scratch *scratch)
{
    if (!scratch)
        return PYTHON_IS_ABSENT;
    struct walk *walk = &scratch->walk;
    __u64 moment = python_moment(scratch), noted = walk_recall(walk, python_note_key(walk, NOTE_PYTHON_FILE));
    if (noted == moment << 32)
        return PYTHON_IS_ABSENT;
    __u64 bias = walk_recall(walk, python_note_key(walk, NOTE_PYTHON_BIAS));
    const struct interpreter_layout *layout =
        noted >> 32 == moment && bias ? walk_find_interpreter(walk, (__u32)noted) : NULL;
    if (!layout) {
        walk_begin(walk, walk->process);
        return PYTHON_IS_TO_BE_SOUGHT;
    }
    walk->heap.bias = bias - 1;
    __builtin_memcpy(walk->heap.layout, layout->own, sizeof(walk->heap.layout));
    return PYTHON_IS_READY;
}

/* After seek_interpreter. */
SCRATCH_FUNCTION(scratch, int, note_python, struct scratch *scratch)
{
    if (!scratch)
        return PYTHON_IS_ABSENT;
    struct walk *walk = &scratch->walk;
    __u32 file = begin_heap_walk(walk, INTERPRETER_CPYTHON)
                     ? word_file(walk->loops.code[INTERPRETER_CPYTHON].word)
                     : 0;
    if (file)
        walk_remember(walk, python_note_key(walk, NOTE_PYTHON_BIAS), walk->heap.bias + 1);
    walk_remember(walk, python_note_key(walk, NOTE_PYTHON_FILE), python_moment(scratch) << 32 | file);
    return file ? PYTHON_IS_READY : PYTHON_IS_ABSENT;
}

/* Inlined, since seek_interpreter takes five of the eight calls that may nest. */
static __always_inline bool python_find_lock(struct scratch *scratch)
{
    int answer = recall_python(scratch);
    if (answer == PYTHON_IS_TO_BE_SOUGHT) {
        seek_interpreter(&scratch->walk);
        answer = note_python(scratch);
    }
    return answer == PYTHON_IS_READY && cpython_sight_lock(&scratch->walk);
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
    bool is_known = hotspot_find_lock(&scratch->walk) || python_find_lock(scratch);
    if (is_known)
        *lock = sighting_of(query);
    scratch_release(scratch);
    return is_known;
}

/* Whether waking that waiter is a release of its lock. Renews the address of one that has moved. */
static __always_inline bool runtime_confirm_release(struct task_struct *waiter, struct lock_sighting *lock)
{
    struct scratch *scratch = is_java_object(lock->variety) ? begin_lock_query(waiter) : NULL;
    if (!scratch)
        return true;
    struct walk *walk = &scratch->walk;
    copy_saved_registers(&walk->registers, waiter);
    walk->query.futex.stack_pointer = walk->registers.general[REGISTER_SP];
    walk->query.futex.thread_pointer = walk->registers.thread_pointer;
    walk->query.lock = *lock;
    bool is_release = hotspot_confirm_release(walk);
    lock->address = walk->query.lock.address;
    scratch_release(scratch);
    return is_release;
}
