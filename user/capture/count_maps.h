/* Reading what the programs have added up. Each function appends struct tally. */
#pragma once

#include "capture/cpus.h"

struct count_maps {
    struct capture_bpf *skeleton;
    bool second_in_use;
    /* What has been reported already of the counters that only grow. */
    struct count_value lost[EVENT_CODES][LOST_PLACES];
    uint64_t skipped[EVENT_CODES];
};

/* Gives the programs the other map, waits for those that are running, and empties the one that they had. */
bool count_maps_drain(struct count_maps *maps, GArray *tallies, GError **error);

/* The connects that have no outcome yet, which stay where they are. */
void count_maps_list_connects(const struct count_maps *maps, GArray *tallies);

/* Once the programs that would have ended them are detached, the addresses of I/Os and connects under way
 * will come to mean others. The connects are appended as they stand. */
void count_maps_abandon(const struct count_maps *maps, uint64_t events, GArray *tallies);

/* What has been lost since the last call with not even its thread known. */
void count_maps_list_losses(struct count_maps *maps, const struct programs *programs, struct cpus *cpus,
                            bool last, GArray *tallies);
