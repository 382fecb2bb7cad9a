/* Carries a timeline from one profile to another. */
#pragma once

#include "profile/model/copier.h"

/* All but the copier may be left out. */
struct timeline_copying {
    struct copier *copier;
    const struct window *stretch; /* only what is within this */
    const bool *dropped;          /* by label set: lanes that keep no slices, and only name a waker */
    const stack_id *stacks;       /* what each stack becomes, in place of the copier's choice */
};

/* Does nothing if `from` has none. A lane goes on in one of `into` with the same labels, if that has ended by
 * then. The result is within the bounds. */
void timeline_copy(struct profile *into, const struct profile *from, struct timeline_copying copying);
