/* Budgets of stacks, and the state of the sampler (bpf/record/sampler.h) that keeps to them. */
#pragma once

#include <linux/types.h>

enum budget_kind {
    BUDGET_WAITS,
    BUDGET_WAKERS,
    BUDGET_HOLDS,
    BUDGET_SLEEPERS, /* those that user space must walk, at the end of a window */
    BUDGET_SWITCHES,
    BUDGET_FAULTS,
    BUDGET_MALLOC,
    BUDGET_DISK,
    BUDGET_CONNECTS,
    BUDGET_ACCEPTS,
    BUDGET_SENDS,
    BUDGET_RECEIVES,
    BUDGET_ALLOC,
    BUDGET_KINDS,
};

/* Each CPU earns a stack every `cost_ns`, and may save up `burst_ns` worth. A cost of 0 means no limit. */
struct budget {
    __u64 cost_ns;
    __u64 burst_ns;
    __u64 half_life_ns; /* of what counts as recent */
    __u64 thinning;     /* of the few stacks that every process gets */
};

/* What a choice follows. A wait has two times: blocked, and then runnable. */
enum size_kind {
    SIZE_COUNT,
    SIZE_TIME,
    SIZE_BYTES,
    SIZE_RUNQ_TIME,
    SIZES,
};

struct sizes {
    __u64 of[SIZES];
};

/* A weight is the outcome of a choice: one of the first two, or how many occurrences like it a chosen one
 * stands for, times the third. */
#define WEIGHT_PASSED_OVER 0
#define WEIGHT_SURE 1
#define WEIGHT_OF_ONE 256

struct sampler {
    struct sizes recent;    /* sums, halved after each half-life */
    struct sizes in_window; /* sums */
    struct sizes strides;
    struct sizes inverses; /* 2^63 over each stride and sparing, which saves a division */
    __u64 to_next;         /* the chance from here to the next point or end of a whole */
    __u64 point_to_end;    /* 0 once the point has been passed */
    __u64 aged_ns;
    __u64 needs_strides;
    __u64 last_stacks; /* a hash of those that were chosen last */
    __u32 likeness;    /* how often of late they were the same as the time before, of ALWAYS_ALIKE */
    __u32 sparing;     /* how many times smaller the chances are for that, less one */
};
