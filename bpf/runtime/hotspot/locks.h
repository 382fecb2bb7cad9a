/* Which Java lock a thread waits for. Each thread sleeps on a futex of its own, whatever it waits for, so the
 * futex says nothing. The JavaThread does: it points to the monitor that it is entering, and its Thread to
 * the object for which it has parked. */
#pragma once

#include "bpf/runtime/hotspot/java_threads.h"

/* Values of OSThread::_state. */
#define OS_THREAD_ENTERS_MONITOR 3
#define OS_THREAD_PARKED 4
#define OS_THREAD_IN_OBJECT_WAIT 5

/* The low bits of an object's first word. */
#define MARK_STATE_MASK 3ULL
#define MARK_HAS_MONITOR 2
#define MARK_MOVED 3

/* The Klass, or 0. */
WALK_FUNCTION(__u64, jvm_class_of, struct walk *walk, __u64 object)
{
    if (!walk)
        return 0;
    const struct jvm_lock_layout *layout = jvm_locks(walk);
    if (layout->class_place == JVM_CLASS_WIDE)
        return heap_word(walk, object + 8);
    __u64 compressed = layout->class_place == JVM_CLASS_IN_MARK
                           ? heap_word(walk, object) >> JVM_MARK_CLASS_SHIFT
                           : heap_int(walk, object + 8);
    return compressed ? layout->class_base + (compressed << (layout->class_shift & 63)) : 0;
}

/* Copies the start of the class's name to the state's words. Returns its Symbol, or 0. */
WALK_FUNCTION(__u64, jvm_read_class_name, struct walk *walk, __u64 klass)
{
    if (!walk || !klass)
        return 0;
    struct jvm_lock_state *state = &walk->jvm_locks;
    __u64 symbol = heap_word(walk, klass + state->layouts.code.class_name);
    __u64 bytes = (__u16)heap_int(walk, symbol + jvm_locks(walk)->symbol_length);
    __builtin_memset(state->words, 0, sizeof(state->words));
    OPAQUE(bytes);
    if (bytes > sizeof(state->words))
        bytes = sizeof(state->words);
    return bytes && walk_read(walk, symbol + jvm_locks(walk)->symbol_body, state->words, (__u32)bytes)
               ? symbol
               : 0;
}

/* 0 if it is not where the monitor says. ZGC and Shenandoah leave references to an object's old place until
 * the program next uses them, and what lies there by then may be anything. */
WALK_INLINE __u64 object_of_monitor(struct walk *walk, __u64 monitor)
{
    const struct jvm_lock_layout *layout = jvm_locks(walk);
    __u64 object = jvm_object_in_root(walk, monitor + layout->monitor_object, layout->monitor_is_handle);
    __u64 mark = heap_word(walk, object);
    if ((mark & MARK_STATE_MASK) == MARK_MOVED) {
        object = mark & ~MARK_STATE_MASK;
        mark = heap_word(walk, object);
    }
    /* A compact header has no room for the monitor's address. */
    __u64 known_bits = layout->class_place == JVM_CLASS_IN_MARK ? MARK_STATE_MASK : ~0ULL;
    return (mark ^ (monitor | MARK_HAS_MONITOR)) & known_bits ? 0 : object;
}

WALK_FUNCTION(int, jvm_sight_monitor, struct walk *walk, __u64 monitor)
{
    if (!walk || !monitor)
        return 0;
    struct lock_sighting *lock = &walk->query.lock;
    __u64 object = object_of_monitor(walk, monitor);
    lock->variety = VARIETY_MONITOR;
    lock->address = monitor;
    lock->name = object ? jvm_read_class_name(walk, jvm_class_of(walk, object)) : 0;
    if (!lock->name || !WORDS_ARE(walk->jvm_locks.words, "java/lang/Class"))
        return 0;
    /* A primitive type has no Klass. */
    __u64 name = jvm_read_class_name(walk, heap_word(walk, object + jvm_locks(walk)->mirrored_class));
    if (name) {
        lock->variety = VARIETY_CLASS_MONITOR;
        lock->name = name;
    }
    return 0;
}

/* Thread.parkBlocker. While a virtual thread is pinned to its carrier, it is the one that parks. */
WALK_INLINE __u64 blocker_of(struct walk *walk, __u64 thread)
{
    const struct jvm_lock_layout *layout = jvm_locks(walk);
    __u64 object = jvm_thread_object(walk, thread);
    if (object && layout->thread.virtual_object)
        object = jvm_object_in_root(walk, thread + layout->thread.virtual_object, true);
    return object ? jvm_object_in_field(walk, object + layout->blocker) : 0;
}

/* Conditions, latches, semaphores, queues and futures park for objects of other classes. */
WALK_FUNCTION(__u32, jvm_variety_of_blocker, struct walk *walk, __u64 blocker)
{
    if (!walk || !blocker || !jvm_read_class_name(walk, jvm_class_of(walk, blocker)))
        return VARIETY_NONE;
    if (WORDS_BEGIN_WITH(walk->jvm_locks.words, "java/util/concurrent/locks/ReentrantLock$"))
        return VARIETY_REENTRANT_LOCK;
    if (WORDS_BEGIN_WITH(walk->jvm_locks.words, "java/util/concurrent/locks/ReentrantReadWriteLock$"))
        return VARIETY_READ_WRITE_LOCK;
    return WORDS_ARE(walk->jvm_locks.words, "java/util/concurrent/locks/StampedLock") ? VARIETY_STAMPED_LOCK
                                                                                      : VARIETY_NONE;
}

/* A ConditionObject has its first waiter, its last, and then the lock that it belongs to. */
WALK_INLINE void sight_blocker(struct walk *walk, __u64 blocker)
{
    struct lock_sighting *lock = &walk->query.lock;
    walk->jvm_locks.words[0] = 0;
    lock->address = blocker;
    lock->variety = jvm_variety_of_blocker(walk, blocker);
    if (!WORDS_BEGIN_WITH(walk->jvm_locks.words, "java/util/concurrent/locks/AbstractQueued"))
        return;
    __u64 reference_bytes = walk->jvm_locks.layouts.code.reference == JVM_REFERENCE_COMPRESSED ? 4 : 8;
    lock->address =
        jvm_object_in_field(walk, blocker + jvm_locks(walk)->first_reference + 2 * reference_bytes);
    lock->variety = jvm_variety_of_blocker(walk, lock->address);
    lock->aside = lock->variety ? ASIDE_NEEDS_NEXT : ASIDE_NONE;
}

/* The JavaThread that has the sighted lock to itself, or 0. A StampedLock does not record that. */
WALK_FUNCTION(__u64, jvm_exclusive_owner, struct walk *walk)
{
    if (!walk)
        return 0;
    const struct lock_sighting *lock = &walk->query.lock;
    if (lock->variety != VARIETY_REENTRANT_LOCK && lock->variety != VARIETY_READ_WRITE_LOCK)
        return 0;
    __u64 owner = jvm_object_in_field(walk, lock->address + jvm_locks(walk)->first_reference);
    return owner ? heap_word(walk, owner + jvm_locks(walk)->java_thread) : 0;
}

/* False outside a JVM whose locks can be read. */
WALK_FUNCTION(int, hotspot_begin_locks, struct walk *walk)
{
    const struct code_layout *layout = walk ? walk_find_layout(walk) : NULL;
    if (!layout || layout->walker != WALKER_HOTSPOT)
        return false;
    __builtin_memcpy(&walk->jvm_locks.layouts, layout->own, sizeof(walk->jvm_locks.layouts));
    return jvm_locks(walk)->blocker != 0;
}

/* Answers the query for that JavaThread. False if it sleeps in native code, perhaps for a lock of that. */
WALK_FUNCTION(int, hotspot_sight_lock, struct walk *walk, __u64 thread)
{
    if (!walk || !thread)
        return false;
    const struct jvm_lock_layout *layout = jvm_locks(walk);
    struct lock_sighting *lock = &walk->query.lock;
    __u32 state =
        heap_int(walk, heap_word(walk, thread + layout->thread.os_thread) + layout->os_thread_state);
    if (state == OS_THREAD_PARKED) {
        sight_blocker(walk, blocker_of(walk, thread));
    } else if (state == OS_THREAD_IN_OBJECT_WAIT) {
        lock->address = heap_word(walk, thread + layout->thread.awaited_monitor);
        lock->variety = VARIETY_MONITOR;
        lock->aside = ASIDE_NEEDS_NEXT;
    } else if (state == OS_THREAD_ENTERS_MONITOR) {
        /* The second is for one that comes back from Object.wait. */
        __u64 monitor = heap_word(walk, thread + layout->thread.entered_monitor);
        jvm_sight_monitor(walk, monitor ?: heap_word(walk, thread + layout->thread.awaited_monitor));
    }
    return state >= OS_THREAD_ENTERS_MONITOR && state <= OS_THREAD_IN_OBJECT_WAIT;
}

WALK_INLINE __u64 queried_thread(struct walk *walk)
{
    return jvm_find_thread(walk, walk->query.futex.stack_pointer, walk->query.futex.thread_pointer);
}

/* For a thread that is going to sleep. */
WALK_FUNCTION(int, hotspot_find_lock, struct walk *walk)
{
    if (!walk || !hotspot_begin_locks(walk) || !hotspot_sight_lock(walk, queried_thread(walk)))
        return false;
    walk->query.lock.owner = jvm_exclusive_owner(walk);
    return true;
}

/* For a thread that is being woken. False if the sighted lock still has its owner: the waiter before this one
 * has given up, or it is interrupted. A lock that is an object may have moved. */
WALK_FUNCTION(int, hotspot_confirm_release, struct walk *walk)
{
    if (!walk)
        return true;
    struct lock_sighting *lock = &walk->query.lock;
    if (!hotspot_begin_locks(walk))
        return true;
    if (lock->aside == ASIDE_NEEDS_NEXT)
        return is_monitor(lock->variety) ? !heap_word(walk, lock->address + jvm_locks(walk)->monitor_owner)
                                         : !jvm_exclusive_owner(walk);
    __u64 blocker = blocker_of(walk, queried_thread(walk));
    if (jvm_variety_of_blocker(walk, blocker) != lock->variety)
        return true;
    lock->address = blocker;
    return !lock->owner || jvm_exclusive_owner(walk) != lock->owner;
}
