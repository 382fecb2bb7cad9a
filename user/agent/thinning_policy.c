#include "agent/thinning_policy.h"

enum {
    /* One costly stretch is no trend: a new program's tables are loaded only once. */
    REVIEWS_TO_TIGHTEN = 2,
    REVIEWS_TO_EASE = 3,
};

/* Easing aims no higher, so that a little noise does not undo it. */
#define EASED_SHARE 0.8

/* Takes each step to halve a cost. Thinning may not, so a review shows what it did before slices begin. A
 * circuit that is within an even share of the ceiling is never the cause. */
static void tighten(struct thinning_policy *policy, const double *measured, double total)
{
    double costs[MAX_CIRCUITS] = {0};
    unsigned limits[MAX_CIRCUITS] = {0};
    for (size_t i = 0; i < policy->count; i++) {
        const struct restraint *restraint = &policy->restraints[i];
        limits[i] =
            restraint->level < POLICY_THINNING_LEVELS ? POLICY_THINNING_LEVELS : restraint->highest_level;
        costs[i] = restraint->level < restraint->highest_level ? measured[i] : 0;
    }
    while (total > policy->cpu_limit) {
        size_t costliest = 0;
        for (size_t i = 1; i < policy->count; i++)
            costliest = costs[i] > costs[costliest] ? i : costliest;
        struct restraint *restraint = &policy->restraints[costliest];
        if (costs[costliest] <= policy->cpu_limit / (double)policy->count ||
            restraint->level >= limits[costliest])
            return;
        restraint->level++;
        costs[costliest] /= 2;
        total -= costs[costliest];
    }
}

/* A step back may double a cost, and the restrained circuits share the room that there is for that. */
static void ease(struct thinning_policy *policy, const double *costs, double total)
{
    size_t restrained = 0;
    for (size_t i = 0; i < policy->count; i++)
        restrained += policy->restraints[i].level > 0;
    double room = (policy->cpu_limit * EASED_SHARE - total) / (double)MAX(restrained, 1);
    /* However much other work there is, a circuit may grow to less than an even share. */
    double always_allowed = policy->cpu_limit * EASED_SHARE / (double)policy->count;
    for (size_t i = 0; i < policy->count; i++) {
        struct restraint *restraint = &policy->restraints[i];
        double allowed = MAX(costs[i] + room, always_allowed);
        restraint->reviews_calm =
            restraint->level && 2 * costs[i] < allowed ? restraint->reviews_calm + 1 : 0;
        if (restraint->reviews_calm < REVIEWS_TO_EASE)
            continue;
        restraint->reviews_calm = 0;
        for (unsigned growth = 2; restraint->level && costs[i] * growth < allowed; growth *= 2)
            restraint->level--;
    }
}

void thinning_policy_review(struct thinning_policy *policy, const double *costs, double total)
{
    policy->reviews_over = total > policy->cpu_limit ? policy->reviews_over + 1 : 0;
    if (policy->reviews_over >= REVIEWS_TO_TIGHTEN)
        tighten(policy, costs, total);
    ease(policy, costs, total);
}

unsigned restraint_thinning(unsigned level)
{
    return 1U << MIN(level, POLICY_THINNING_LEVELS);
}

unsigned restraint_parts(unsigned level)
{
    return 1U << (level - MIN(level, POLICY_THINNING_LEVELS));
}
