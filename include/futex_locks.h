/* Tells the locks of glibc, musl and Rust from other futexes, by the system call and the memory around its
 * address. Conditions, semaphores and joins expect other values. Both BPF and user space compile this. */
#pragma once

#include "include/lock_sighting.h"

enum futex_command {
    FUTEX_COMMAND_WAIT = 0,
    FUTEX_COMMAND_WAKE = 1,
    FUTEX_COMMAND_WAKE_OP = 5,
    FUTEX_COMMAND_LOCK_PI = 6,
    FUTEX_COMMAND_UNLOCK_PI = 7,
    FUTEX_COMMAND_WAIT_BITSET = 9,
    FUTEX_COMMAND_WAKE_BITSET = 10,
    FUTEX_COMMAND_LOCK_PI2 = 13,
};
#define FUTEX_COMMAND_MASK 127U
#define FUTEX_IS_PRIVATE 128U
#define FUTEX_USES_REAL_TIME 256U

#define FUTEX_HAS_WAITERS 0x80000000U
#define FUTEX_OWNER_MASK 0x3fffffffU
#define HIGHEST_TID (1U << 22)

#define MUTEX_CONTENDED 2 /* in glibc and in Rust */
#define GLIBC_RWLOCK_CONTENDED 3
#define GLIBC_BELOW_CEILING 0x7ffffU /* a mutex with a priority ceiling keeps that above these bits */
#define GLIBC_READERS_HELD_BACK 6U   /* in an rwlock's count of readers: for a writer that is waiting */
#define GLIBC_PREFERS_WRITERS 2
#define RUST_READERS_WAIT 0x40000000U
#define RUST_MOST_READERS 4096

/* Offsets in pthread_mutex_t and pthread_rwlock_t, which are part of glibc's ABI. */
enum glibc_offset {
    MUTEX_DEPTH = 4,
    MUTEX_OWNER = 8,
    MUTEX_USERS = 12,
    MUTEX_KIND = 16,
    RWLOCK_PHASE = 8, /* a futex, as are the next word and the first */
    RWLOCK_WRITER = 24,
    RWLOCK_FLAGS = 48,
};
#define MUTEX_KIND_BITS 0x3f3U
#define MUTEX_TYPE_BITS 3U
#define MUTEX_RECURSIVE 1

/* The including file supplies this. 0 if it cannot be read. */
static __always_inline __u32 read_futex_word(const void *memory, __u64 address);

static __always_inline int futex_command_waits(__u32 operation)
{
    __u32 command = operation & FUTEX_COMMAND_MASK;
    return command == FUTEX_COMMAND_WAIT || command == FUTEX_COMMAND_WAIT_BITSET ||
           command == FUTEX_COMMAND_LOCK_PI || command == FUTEX_COMMAND_LOCK_PI2;
}

/* 0 unless the memory is that of a mutex of glibc's which is held. */
static __always_inline __u32 glibc_mutex_owner(const void *memory, __u64 address)
{
    __u32 owner = read_futex_word(memory, address + MUTEX_OWNER);
    if (!owner || owner > HIGHEST_TID || read_futex_word(memory, address + MUTEX_USERS) - 1 >= HIGHEST_TID)
        return 0;
    __u32 kind = read_futex_word(memory, address + MUTEX_KIND);
    __u32 most_depth = (kind & MUTEX_TYPE_BITS) == MUTEX_RECURSIVE ? ~0U : kind >> 4 & 1; /* if robust */
    return kind & ~MUTEX_KIND_BITS || read_futex_word(memory, address + MUTEX_DEPTH) > most_depth ? 0 : owner;
}

/* Writers sleep on a counter that follows the state. */
static __always_inline int follows_rust_rwlock(const void *memory, __u64 address)
{
    __u32 state = read_futex_word(memory, address - 4), holders = state & FUTEX_OWNER_MASK;
    return state & FUTEX_HAS_WAITERS && (holders == FUTEX_OWNER_MASK || holders - 1 < RUST_MOST_READERS);
}

static __always_inline void sight_rust_lock(const void *memory, const struct futex_wait *futex,
                                            struct lock_sighting *lock)
{
    if (follows_rust_rwlock(memory, futex->address))
        lock->address -= 4;
    else if (futex->value != MUTEX_CONTENDED && !(futex->value & RUST_READERS_WAIT))
        return;
    lock->kind = LOCK_POSSIBLE;
}

/* All its futexes count as the one of its phase. */
static __always_inline void sight_glibc_rwlock(const void *memory, const struct futex_wait *futex,
                                               struct lock_sighting *lock)
{
    if (futex->value == GLIBC_RWLOCK_CONTENDED)
        lock->address &= ~7ULL;
    else if ((futex->value & GLIBC_READERS_HELD_BACK) == GLIBC_READERS_HELD_BACK &&
             read_futex_word(memory, futex->address + RWLOCK_FLAGS) == GLIBC_PREFERS_WRITERS)
        lock->address += RWLOCK_PHASE;
    else
        return;
    lock->kind = LOCK_POSSIBLE;
    lock->owner_tid = read_futex_word(memory, lock->address - RWLOCK_PHASE + RWLOCK_WRITER);
}

/* For a futex whose command waits. */
static __always_inline void sight_futex_lock(const void *memory, const struct futex_wait *futex,
                                             struct lock_sighting *lock)
{
    __u32 command = futex->operation & FUTEX_COMMAND_MASK, value = futex->value;
    *lock = (struct lock_sighting){.address = futex->address};
    if (command == FUTEX_COMMAND_LOCK_PI || command == FUTEX_COMMAND_LOCK_PI2) {
        lock->kind = LOCK_MUTEX;
        lock->owner_tid = read_futex_word(memory, futex->address) & FUTEX_OWNER_MASK;
    } else if (command == FUTEX_COMMAND_WAIT_BITSET && !(futex->operation & FUTEX_USES_REAL_TIME) &&
               !futex->has_timeout) {
        sight_rust_lock(memory, futex, lock);
    } else if ((value & GLIBC_BELOW_CEILING) == MUTEX_CONTENDED || value > FUTEX_HAS_WAITERS) {
        /* The second is a robust mutex, or one of musl's locks. */
        lock->owner_tid = glibc_mutex_owner(memory, futex->address);
        if (value > FUTEX_HAS_WAITERS && lock->owner_tid != (value & FUTEX_OWNER_MASK))
            lock->owner_tid = 0;
        lock->kind = lock->owner_tid ? LOCK_MUTEX : LOCK_POSSIBLE;
    } else if (command == FUTEX_COMMAND_WAIT_BITSET) {
        sight_glibc_rwlock(memory, futex, lock);
    }
}
