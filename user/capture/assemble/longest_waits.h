/* The single waits that a recording keeps: the longest of all, and the longest of each stack in each thread,
 * so that whatever a filter leaves has its own. */
#pragma once

#include "profile/model/profile.h"

/* Past this many, each stack keeps fewer. */
#define MOST_LISTED_WAITS 10000

struct single_wait {
    struct sample sample; /* its stack goes on with the waker's */
    stack_id waiting_stack;
    int64_t start_unix_ns;
};

struct longest_waits;

struct longest_waits *longest_waits_create(void);
void longest_waits_destroy(struct longest_waits *waits);

void longest_waits_add(struct longest_waits *waits, const struct single_wait *wait);
/* How long a wait must now be to be among the longest of all. */
uint64_t longest_waits_threshold_ns(const struct longest_waits *waits);

/* Adds them as the event EVENT_LONGEST_WAITS, with `missing` more that never arrived. */
void longest_waits_finish(struct longest_waits *waits, int64_t missing, struct profile *profile);
