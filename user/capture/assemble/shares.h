/* Shares out the exact totals of the programs' accounts (bpf/record/accounts.h) among the stacks that were
 * chosen to stand for them. A total goes only to stacks of its own process, cgroups, event and detail. */
#pragma once

#include <linux/types.h>
#include <stdbool.h>
#include <stdint.h>

#include "include/capture_types.h"

struct shares;

struct shares *shares_create(bool by_thread);
void shares_destroy(struct shares *shares);

/* Takes a tally of BASIS_TOTAL or BASIS_ESTIMATE. `detail` is the part of its own that totals are kept by. */
void shares_add(struct shares *shares, const struct tally *tally, uint64_t detail);

/* Gives each estimate with its share in place of its values, and forgets all. What no estimate stands for is
 * given as a tally of its own, with STACK_NOT_SAMPLED. In each measure, the tallies add up to the totals. */
void shares_settle(struct shares *shares, void (*take)(const struct tally *tally, void *data), void *data);
