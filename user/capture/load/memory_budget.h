/* The bound on memory, divided up. What hearth needs whatever the targets do comes off first: its own code
 * and heap, and the BPF maps. The rest goes in fixed shares to the parts that targets can make grow, so that
 * a storm of one kind takes nothing from the others, and the sum holds if each part keeps to its own pool. */
#pragma once

#include "base/error.h"
#include "base/memory_pool.h"

enum memory_part {
    MEMORY_TABLES,    /* unwind tables in the kernel, and the files' headers */
    MEMORY_SYMBOLS,   /* and debug information, and the building of one table */
    MEMORY_PROCESSES, /* their mappings */
    MEMORY_STACKS,    /* and the names of their frames */
    MEMORY_WINDOW,    /* its samples, and the processes that have ended in it */
    MEMORY_JVM_NAMES,
    MEMORY_PERF_MAPS,
    MEMORY_INBOX,    /* records and copies of stacks that wait for the worker */
    MEMORY_UNSTORED, /* windows that wait for the store */
    MEMORY_PARTS,
};

struct memory_budget {
    size_t bound_bytes;        /* 0 for none */
    size_t reserved_bytes;     /* in user space, outside the pools */
    _Atomic size_t map_bytes;  /* in the kernel, outside the pools */
    _Atomic size_t node_bytes; /* in the kernel, and in the tables' pool */
    struct memory_pool pools[MEMORY_PARTS];
};

const char *memory_part_name(enum memory_part part);

/* `ring_bytes` is of the BPF programs' rings together, and `buffer_bytes` of all CPUs' perf buffers. */
void memory_budget_init(struct memory_budget *budget, size_t bound_bytes, size_t ring_bytes,
                        size_t buffer_bytes);
/* Sets the pools' limits. Call it again when the maps may have grown. */
void memory_budget_divide(struct memory_budget *budget, size_t map_bytes);
/* A usage error if the bound leaves too little for the pools. */
bool memory_budget_check(const struct memory_budget *budget, GError **error);
