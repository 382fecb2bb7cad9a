/* Frames for generated code, from the /tmp/perf-PID.map that a runtime writes. Only the lines that cover
 * wanted addresses are kept, so memory does not grow with the file. A round is: want each address, refresh
 * once, symbolize each. */
#pragma once

#include <sys/types.h>

#include "profile/profile.h"

struct perf_map;

/* Call while the process lives. It holds on to the process's /tmp, so a map that is written only at exit, in
 * a container that is gone by then, can still be read. The file need not exist yet. Never NULL. */
struct perf_map *perf_map_create(pid_t pid);
void perf_map_destroy(struct perf_map *map);
DEFINE_AUTO(perf_map, perf_map_destroy)

void perf_map_want(struct perf_map *map, uint64_t address);

/* Reads what is new in the file, and finds the addresses that are newly wanted. A file that is not a regular
 * one of the process's own user or root is refused with one notice, and so is one from before the process
 * started. */
void perf_map_refresh(struct perf_map *map);

/* Whether a refresh has read a map. */
bool perf_map_found(const struct perf_map *map);

/* Appends frame_ids, innermost first. False, appending none, when no line covers the address or it was not
 * wanted before the last refresh. */
bool symbolize_perf_map(struct perf_map *map, struct profile *profile, uint64_t address, GArray *frames);
