#include "capture/load/memory_budget.h"

#define MIB ((size_t)1 << 20)
/* The pages of hearth's code and libraries that it uses, its threads' stacks, the store's caches, and what
 * the pools' users keep of a fixed size. */
#define PROGRAM_BYTES (28 * MIB)
/* A ring is mapped twice, and both count as resident. The inbox may pass its limit by two readings of it. */
#define COPIES_OF_RING 4
#define LEAST_POOLED_BYTES (16 * MIB)

/* They leave a tenth for what malloc cannot give back. */
static const struct {
    const char *name;
    unsigned percent;
} parts[MEMORY_PARTS] = {
    [MEMORY_TABLES] = {"tables", 25},      [MEMORY_SYMBOLS] = {"symbols", 22},
    [MEMORY_PROCESSES] = {"processes", 6}, [MEMORY_STACKS] = {"stacks", 10},
    [MEMORY_WINDOW] = {"window", 12},      [MEMORY_JVM_NAMES] = {"jvm_names", 4},
    [MEMORY_PERF_MAPS] = {"perf_maps", 3}, [MEMORY_INBOX] = {"inbox", 4},
    [MEMORY_UNSTORED] = {"unstored", 4},
};

const char *memory_part_name(enum memory_part part)
{
    return parts[part].name;
}

void memory_budget_init(struct memory_budget *budget, size_t bound_bytes, size_t ring_bytes,
                        size_t buffer_bytes)
{
    budget->bound_bytes = bound_bytes;
    /* Some kernels count perf's buffers as resident, besides. */
    budget->reserved_bytes = PROGRAM_BYTES + COPIES_OF_RING * ring_bytes + buffer_bytes;
    memory_budget_divide(budget, 0);
}

static size_t least_bound_bytes(const struct memory_budget *budget)
{
    return budget->reserved_bytes + budget->map_bytes + LEAST_POOLED_BYTES;
}

void memory_budget_divide(struct memory_budget *budget, size_t map_bytes)
{
    budget->map_bytes = map_bytes;
    size_t bound_bytes = budget->bound_bytes ? MAX(budget->bound_bytes, least_bound_bytes(budget)) : SIZE_MAX;
    size_t pooled_bytes = bound_bytes - budget->reserved_bytes - map_bytes;
    for (enum memory_part part = 0; part < MEMORY_PARTS; part++)
        budget->pools[part].limit_bytes = pooled_bytes / 100 * parts[part].percent;
}

bool memory_budget_check(const struct memory_budget *budget, GError **error)
{
    return !budget->bound_bytes || budget->bound_bytes >= least_bound_bytes(budget) ||
           fail_usage(error, "--max-memory is too small: these events need at least %zuM on this machine",
                      (least_bound_bytes(budget) + MIB - 1) / MIB);
}
