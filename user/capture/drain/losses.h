/* What the programs and the kernel could not count, turned into what a profile says of it. */
#pragma once

#include "capture/assemble/profile_builder.h"
#include "capture/rings/cpus.h"

struct losses {
    const struct programs *programs;
    struct cpus *cpus;
    /* What has been reported already of the counters that only grow. */
    struct gauges reported;
    uint64_t reported_skipped_runs[EVENT_CODES];
    uint64_t confirmed_occurrences[EVENT_CODES]; /* that went unseen */
};

/* Adds what has been lost since the last call with not even its thread known. */
void losses_report(struct losses *losses, struct profile_builder *builder);

/* A tally of faults that went unseen is only a suspicion, since the kernel's total for a thread also has
 * pages that it mapped with no fault. This empties one that has more than the machine has really skipped. */
void losses_confirm(struct losses *losses, struct tally *tally);
