/* The runtimes' own kinds of lock. */
#pragma once

#include "include/lock_sighting.h"

/* A lock_sighting's variety. */
enum lock_variety {
    VARIETY_NONE,
    /* For these two, `name` is the address of a class's Symbol, or 0. */
    VARIETY_MONITOR,
    VARIETY_CLASS_MONITOR, /* of a Class object, and named by the class that this stands for */
    VARIETY_REENTRANT_LOCK,
    VARIETY_READ_WRITE_LOCK,
    VARIETY_STAMPED_LOCK,
    VARIETY_GIL,
    VARIETY_PYTHON_LOCK, /* Python builds conditions from these too, and only the frames tell them apart */
    VARIETY_PYTHON_RLOCK,
    VARIETY_GVL,
};

static inline int is_monitor(__u32 variety)
{
    return variety == VARIETY_MONITOR || variety == VARIETY_CLASS_MONITOR;
}

static inline int is_java_object(__u32 variety)
{
    return variety >= VARIETY_REENTRANT_LOCK && variety <= VARIETY_STAMPED_LOCK;
}

/* The question that is put to a runtime, and its answer. */
struct lock_query {
    struct futex_wait futex;
    struct lock_sighting lock; /* with no kind */
};

static inline __attribute__((always_inline)) struct lock_sighting sighting_of(const struct lock_query *query)
{
    struct lock_sighting lock = query->lock;
    lock.kind = lock.variety && lock.aside != ASIDE_NEEDS_NEXT ? LOCK_OF_RUNTIME : LOCK_NONE;
    return lock;
}
