/* The policy that keeps recording under its ceiling. The restraint is a level: 0 is none, each of the first
 * few halves the stacks taken, and each after those sheds one more event. */
#pragma once

#define POLICY_THINNING_LEVELS 3

/* Set the first two, and leave the rest zero. */
struct thinning_policy {
    double cpu_limit;
    unsigned sheddable_events;

    unsigned level;
    unsigned reviews_over; /* in a row, as are the next */
    unsigned reviews_calm;
    unsigned reviews_on_trial; /* left until the last easing counts as a success */
    unsigned failed_easings;
};

/* Takes the cost since the last review, in the ceiling's unit, and moves the level. */
void thinning_policy_review(struct thinning_policy *thinning_policy, double cost);

unsigned thinning_policy_thinning(const struct thinning_policy *thinning_policy);
unsigned thinning_policy_shed_events(const struct thinning_policy *thinning_policy);
