/* Reading what the programs have added up. Each function appends struct tally. */
#pragma once

#include "capture/load/programs.h"

struct count_maps {
    struct capture_bpf *skeleton;
    bool second_in_use;
};

/* Gives the programs the other maps, waits for those that are running, and reads the counts and the accounts
 * that they had. */
bool count_maps_drain(struct count_maps *maps, GArray *tallies, GError **error);

/* What is under way and may well outlast a window, such as a connect. It stays where it is. */
void count_maps_list_lasting(const struct count_maps *maps, uint64_t events, GArray *tallies);

/* Ends the I/Os and connects under way, for events that are no longer counted. An I/O has its time so far,
 * and a connect stays pending. */
void count_maps_abandon(const struct count_maps *maps, uint64_t events, GArray *tallies);
