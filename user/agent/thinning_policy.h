/* The policy that keeps recording under its ceiling. Each circuit has a level of restraint: 0 is none, each
 * of the first few halves the stacks taken, and each after those halves the time for which it is recorded. */
#pragma once

#include "capture/switchboard.h"

#define POLICY_THINNING_LEVELS 3
#define POLICY_SLICING_LEVELS 6

struct restraint {
    unsigned highest_level;
    unsigned level;
    unsigned reviews_calm; /* in a row */
};

/* Set the first two and each circuit's highest level, and leave the rest zero. */
struct thinning_policy {
    double cpu_limit;
    size_t count;
    struct restraint restraints[MAX_CIRCUITS];
    unsigned reviews_over; /* in a row */
};

/* Takes each circuit's cost since the last review, in the ceiling's unit, and moves the levels. The total
 * also has the work that no restraint makes less. */
void thinning_policy_review(struct thinning_policy *policy, const double *costs, double total);

unsigned restraint_thinning(unsigned level);
/* It is recorded for one part of the time in this many. */
unsigned restraint_parts(unsigned level);
