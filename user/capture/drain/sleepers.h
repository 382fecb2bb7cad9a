/* The user-space half of the sleeper scan: walks the stacks that were never taken, and turns the time that
 * the scan has claimed into tallies. */
#pragma once

#include "capture/stacks/stack_table.h"

struct bpf_program;
struct sleeper_scan;

struct sleeper_scan *sleepers_scan(struct capture_bpf *skeleton, const struct bpf_program *iterator,
                                   size_t batch_bytes, GError **error);
void sleeper_scan_destroy(struct sleeper_scan *scan);

/* Copies a first batch of stacks. Call as soon after the scan as can be: a thread that runs meanwhile loses
 * its stack. */
bool sleepers_copy(struct sleeper_scan *scan, GError **error);
/* Walks those, then copies and walks any others. */
bool sleepers_walk(struct sleeper_scan *scan, const struct code_view *code, struct stack_table *stack_table,
                   GError **error);

/* Appends struct tally. A wakeup that is still to come has the start of its wait.
 * At the `last` scan the waits are counted too, and go to `waits` as for RECORD_WAIT.
 */
void sleepers_tally(const struct sleeper_scan *scan, struct stack_table *stack_table, bool last,
                    GArray *tallies, GArray *waits);
