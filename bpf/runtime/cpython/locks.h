/* Which of Python's locks a thread waits for: the GIL, or a threading.Lock or RLock. */
#pragma once

#include "bpf/runtime/cpython/state.h"

#define CONDITION_BYTES 48
/* Two conditions and two mutexes. */
#define GIL_WAITING_BYTES 176
/* musl's waiters each sleep on a word of their own, in a list that the condition heads, newest first. */
#define MUSL_NEWEST_WAITER 8
#define MUSL_NEXT_WAITER 8
#define MUSL_WAITER_FUTEX 20
#define MUSL_WAITERS_TRIED 8

/* A PyMutex's waiter sleeps on a semaphore on its own stack, which follows the mutex's address. */
#define PARKED_FOR_BEFORE_SEMAPHORE 8
/* The frames between a lock's method and the system call fit in this. */
#define LOCK_FRAMES_BYTES 1024
#define LOWEST_OBJECT 0x10000
#define USER_ADDRESS_BITS 48

WALK_INLINE __u64 main_interpreter(struct walk *walk)
{
    return heap_word(walk,
                     cpython_layout(walk)->interpreters_head + walk->heap.bias + MAIN_INTERPRETER_AFTER_HEAD);
}

/* The main interpreter's. */
WALK_INLINE __u64 find_gil(struct walk *walk)
{
    const struct cpython_layout *layout = cpython_layout(walk);
    return layout->interpreter.gil ? heap_word(walk, main_interpreter(walk) + layout->interpreter.gil)
                                   : layout->interpreters_head + walk->heap.bias + layout->gil.after_head;
}

WALK_INLINE bool is_on_own_stack(const struct walk *walk, __u64 address)
{
    return address - walk->query.futex.stack_pointer < LOCK_FRAMES_BYTES;
}

WALK_FUNCTION(int, sleeps_on_condition, struct walk *walk, __u64 condition)
{
    if (!walk)
        return false;
    __u64 futex = walk->query.futex.address;
    if (!is_on_own_stack(walk, futex))
        return futex - condition < CONDITION_BYTES;
    __u64 waiter = heap_word(walk, condition + MUSL_NEWEST_WAITER);
    for (__u32 i = 0; waiter && i < MUSL_WAITERS_TRIED; i++) {
        if (waiter + MUSL_WAITER_FUTEX == futex)
            return true;
        waiter = heap_word(walk, waiter + MUSL_NEXT_WAITER);
    }
    return false;
}

/* Makes the object the sighted lock if its type is one. Queues and files use the same semaphores. */
WALK_FUNCTION(int, sight_lock_object, struct walk *walk, __u64 object)
{
    if (!walk)
        return false;
    __u64 head_bytes = cpython_layout(walk)->object_bytes;
    __u64 type = heap_word(walk, object + head_bytes - 8);
    if (!type || !copy_object(walk, heap_word(walk, type + head_bytes + TYPE_NAME_AFTER_HEAD), 16))
        return false;
    if (WORDS_ARE(walk->heap.copy, "_thread.lock"))
        walk->query.lock.variety = VARIETY_PYTHON_LOCK;
    else if (WORDS_ARE(walk->heap.copy, "_thread.RLock"))
        walk->query.lock.variety = VARIETY_PYTHON_RLOCK;
    else
        return false;
    walk->query.lock.address = object;
    return true;
}

/* Nothing leads from a semaphore back to its lock. But the lock's method still needs that object, so a callee
 * has saved it on the stack. It is the one whose first member is the semaphore. */
WALK_FUNCTION(int, try_saved_word, struct walk *walk)
{
    if (!walk)
        return true;
    __u64 *slot = &cpython_state(walk)->stack_slot;
    __u64 object = walk_stack_word(walk, *slot);
    *slot += 8;
    if (object >= LOWEST_OBJECT && !(object >> USER_ADDRESS_BITS) && object % 8 == 0 &&
        heap_word(walk, object + cpython_layout(walk)->object_bytes) == walk->query.futex.address &&
        sight_lock_object(walk, object))
        return true;
    return !is_on_own_stack(walk, *slot);
}

DEFINE_WALK_LOOP(search_saved_words, try_saved_word, LOCK_FRAMES_BYTES / 8)

/* An empty semaphore is 0 in glibc. musl's has its top bit set, or is -1. */
WALK_INLINE bool may_be_semaphore(const struct futex_wait *futex)
{
    return !(futex->value << 1) || futex->value == ~0U;
}

/* How long after a holder was last seen its release may still be noticed. */
#define LATEST_NOTICE_NS 10000000

/* Who had the sighted GIL when a thread last went to sleep for it, and when. */
enum gil_note {
    NOTE_OF_HOLDER = 1, /* its pthread_t; 0 once its release is known */
    NOTE_OF_TIME,
};

WALK_INLINE __u64 gil_note_key(const struct walk *walk, enum gil_note note)
{
    return hash_word(walk->process, walk->query.lock.address + note);
}

/* The pthread_t of the thread that has the sighted GIL, or had it last. */
WALK_INLINE __u64 last_gil_holder(struct walk *walk)
{
    const struct cpython_layout *layout = cpython_layout(walk);
    __u64 thread = heap_word(walk, walk->query.lock.address + layout->gil.last_holder);
    return heap_word(walk, thread + layout->thread.thread_id);
}

/* Whether it has changed hands unseen, a moment ago. The hold is then left for its true holder to end. */
WALK_INLINE bool awaits_notice(struct walk *walk, __u64 last_holder, __u64 now_ns)
{
    __u64 seen = walk_recall(walk, gil_note_key(walk, NOTE_OF_HOLDER));
    return seen && seen != last_holder &&
           now_ns - walk_recall(walk, gil_note_key(walk, NOTE_OF_TIME)) < LATEST_NOTICE_NS;
}

WALK_INLINE bool is_queried_thread(const struct walk *walk, __u64 thread_id)
{
    return (walk->query.futex.thread_pointer - thread_id) >> THREAD_ID_REACH_SHIFT == 0;
}

/* For a thread that is going to sleep at the sighted GIL. Its waiters time out every 5 ms, so a release often
 * finds none asleep. But a holder that was asked to release it soon sleeps here itself. */
WALK_FUNCTION(int, cpython_notice_release, struct walk *walk, __u64 now_ns)
{
    if (!walk)
        return 0;
    __u64 last = last_gil_holder(walk);
    bool is_held = heap_int(walk, walk->query.lock.address + cpython_layout(walk)->gil.locked) == 1;
    bool was_seen = is_queried_thread(walk, walk_recall(walk, gil_note_key(walk, NOTE_OF_HOLDER)));
    if (!was_seen && awaits_notice(walk, last, now_ns))
        return 0;
    if (is_queried_thread(walk, last) ? !is_held : was_seen)
        walk->query.lock.aside = ASIDE_HAS_RELEASED;
    else if (!is_held)
        return 0;
    walk_remember(walk, gil_note_key(walk, NOTE_OF_HOLDER), is_held ? last : 0);
    walk_remember(walk, gil_note_key(walk, NOTE_OF_TIME), now_ns);
    return 0;
}

/* Answers the query, for a walk whose heap has CPython's layout. False if it is none of these locks. */
WALK_FUNCTION(int, cpython_sight_lock, struct walk *walk)
{
    if (!walk)
        return false;
    const struct cpython_layout *layout = cpython_layout(walk);
    const struct futex_wait *futex = &walk->query.futex;
    __u64 gil = find_gil(walk);
    /* With no timeout it is a releaser, whom glibc makes wait for earlier waiters to leave the condition. */
    bool awaits_gil = futex->has_timeout && sleeps_on_condition(walk, gil + layout->gil.cond);
    /* What follows that condition serves to hand the GIL over, and is no lock of the program's. */
    if (awaits_gil || futex->address - (gil + layout->gil.cond) < GIL_WAITING_BYTES) {
        walk->query.lock.variety = awaits_gil ? VARIETY_GIL : VARIETY_NONE;
        walk->query.lock.address = gil;
        return true;
    }
    if (!may_be_semaphore(futex))
        return false;
    if (is_on_own_stack(walk, futex->address))
        return sight_lock_object(walk, heap_word(walk, futex->address - PARKED_FOR_BEFORE_SEMAPHORE) -
                                           layout->object_bytes);
    walk->window_start = 0;
    cpython_state(walk)->stack_slot = futex->stack_pointer;
    search_saved_words(walk);
    return walk->query.lock.variety != VARIETY_NONE;
}

/* For a thread that is going to sleep. */
WALK_INLINE bool cpython_find_lock(struct walk *walk, __u64 now_ns)
{
    if (!cpython_sight_lock(walk))
        return false;
    if (walk->query.lock.variety == VARIETY_GIL || walk->query.lock.variety == VARIETY_NONE)
        cpython_notice_release(walk, now_ns);
    return true;
}

/* For the thread that is waking a waiter of the sighted GIL. In glibc that may be another waiter, which has
 * timed out and passes a signal on. */
WALK_FUNCTION(int, cpython_confirm_release, struct walk *walk, __u64 now_ns)
{
    if (!walk)
        return true;
    __u64 last = last_gil_holder(walk);
    if (!is_queried_thread(walk, last) || awaits_notice(walk, last, now_ns))
        return false;
    walk_remember(walk, gil_note_key(walk, NOTE_OF_HOLDER), 0);
    return true;
}
