/* Counts all of a process's goroutines, and chooses those whose stacks are to be read.
 *
 * The runtime lists every goroutine that it has ever made, and reuses those that have ended. Their records
 * lie side by side and are cheap to read in bulk. The living ones are sorted into kinds by what their records
 * show, and of each kind at least one is chosen. So totals are exact, and a lone goroutine is seen among
 * thousands. */
#pragma once

#include "runtime/go/record.h"

struct go_choice {
    uint64_t address;
    uint64_t weight; /* how many it stands for */
};

/* Appends struct go_choice. `newest_id` carries over from the last census, and is 0 before the first. False,
 * with errno, if the list cannot be read. */
bool go_census_take(struct go_process *process, uint64_t *newest_id, GArray *choices);
