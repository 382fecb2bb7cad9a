#include "agent/thinning_policy.h"

#include <glib.h>

enum {
    /* One costly stretch is no trend: a new program's tables are loaded only once. */
    REVIEWS_TO_TIGHTEN = 2,
    REVIEWS_TO_EASE = 3,
    REVIEWS_OF_TRIAL = 4,
    MOST_DOUBLINGS_OF_PATIENCE = 4,
};

/* A step of easing may double the cost. */
#define CALM_SHARE 0.5

static void tighten(struct thinning_policy *thinning_policy, double cost)
{
    if (thinning_policy->reviews_on_trial)
        thinning_policy->failed_easings =
            MIN(thinning_policy->failed_easings + 1, MOST_DOUBLINGS_OF_PATIENCE);
    thinning_policy->reviews_on_trial = 0;
    if (thinning_policy->level >= POLICY_THINNING_LEVELS) {
        thinning_policy->level =
            MIN(thinning_policy->level + 1, POLICY_THINNING_LEVELS + thinning_policy->sheddable_events);
        return;
    }
    while (cost > thinning_policy->cpu_limit && thinning_policy->level < POLICY_THINNING_LEVELS) {
        thinning_policy->level++;
        cost /= 2;
    }
}

void thinning_policy_review(struct thinning_policy *thinning_policy, double cost)
{
    thinning_policy->reviews_over = cost > thinning_policy->cpu_limit ? thinning_policy->reviews_over + 1 : 0;
    thinning_policy->reviews_calm =
        cost < thinning_policy->cpu_limit * CALM_SHARE ? thinning_policy->reviews_calm + 1 : 0;
    if (thinning_policy->reviews_over >= REVIEWS_TO_TIGHTEN) {
        tighten(thinning_policy, cost);
        return;
    }
    if (thinning_policy->reviews_on_trial && --thinning_policy->reviews_on_trial == 0)
        thinning_policy->failed_easings = 0;
    /* A shed event's cost cannot be seen, so it is tried again, ever more rarely while that keeps failing. */
    if (thinning_policy->level > 0 &&
        thinning_policy->reviews_calm >= (unsigned)REVIEWS_TO_EASE << thinning_policy->failed_easings) {
        thinning_policy->level--;
        thinning_policy->reviews_calm = 0;
        thinning_policy->reviews_on_trial = REVIEWS_OF_TRIAL;
    }
}

unsigned thinning_policy_thinning(const struct thinning_policy *thinning_policy)
{
    return 1U << MIN(thinning_policy->level, POLICY_THINNING_LEVELS);
}

unsigned thinning_policy_shed_events(const struct thinning_policy *thinning_policy)
{
    return thinning_policy->level - MIN(thinning_policy->level, POLICY_THINNING_LEVELS);
}
