/* The user-space half of the sleeper scan: walks the stacks that were never taken, and turns the time that
 * the scan has claimed into tallies. */
#pragma once

#include "capture/known.h"

/* The raw results of one scan. */
GByteArray *sleepers_scan(struct capture_bpf *skeleton, GError **error);

/* Call as soon after the scan as can be: a thread that runs meanwhile loses its stack. */
bool sleepers_walk(const GByteArray *scan, struct capture_bpf *skeleton, const struct code_view *code,
                   struct known *known, GError **error);

/* Appends struct tally. A wakeup that is still to come has the start of its wait as its bytes.
 * At the `last` scan the waits are counted too, and go to `waits` as for RECORD_WAIT.
 */
void sleepers_tally(const GByteArray *scan, struct known *known, bool last, GArray *tallies, GArray *waits);
