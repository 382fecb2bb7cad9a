#include "agent/governor.h"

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

static void tighten(struct governor *governor, double cost)
{
    if (governor->reviews_on_trial)
        governor->failed_easings = MIN(governor->failed_easings + 1, MOST_DOUBLINGS_OF_PATIENCE);
    governor->reviews_on_trial = 0;
    if (governor->level >= GOVERNOR_THINNING_LEVELS) {
        governor->level = MIN(governor->level + 1, GOVERNOR_THINNING_LEVELS + governor->sheddable_events);
        return;
    }
    while (cost > governor->ceiling && governor->level < GOVERNOR_THINNING_LEVELS) {
        governor->level++;
        cost /= 2;
    }
}

void governor_review(struct governor *governor, double cost)
{
    governor->reviews_over = cost > governor->ceiling ? governor->reviews_over + 1 : 0;
    governor->reviews_calm = cost < governor->ceiling * CALM_SHARE ? governor->reviews_calm + 1 : 0;
    if (governor->reviews_over >= REVIEWS_TO_TIGHTEN) {
        tighten(governor, cost);
        return;
    }
    if (governor->reviews_on_trial && --governor->reviews_on_trial == 0)
        governor->failed_easings = 0;
    /* A shed event's cost cannot be seen, so it is tried again, ever more rarely while that keeps failing. */
    if (governor->level > 0 && governor->reviews_calm >= (unsigned)REVIEWS_TO_EASE
                                                             << governor->failed_easings) {
        governor->level--;
        governor->reviews_calm = 0;
        governor->reviews_on_trial = REVIEWS_OF_TRIAL;
    }
}

unsigned governor_thinning(const struct governor *governor)
{
    return 1U << MIN(governor->level, GOVERNOR_THINNING_LEVELS);
}

unsigned governor_shed_events(const struct governor *governor)
{
    return governor->level - MIN(governor->level, GOVERNOR_THINNING_LEVELS);
}
