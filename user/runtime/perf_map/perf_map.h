/* Names for generated code, from the /tmp/perf-PID.map that a runtime writes. Only the lines that cover
 * wanted addresses are kept, so memory does not grow with the file.
 *
 * A runtime frees code and puts other code at its address. So within a round an address has a first name,
 * which may come to be known long after its samples, and it may have later ones. Times are monotonic. */
#pragma once

#include <sys/types.h>

#include "base/memory_pool.h"
#include "profile/model/profile.h"

struct perf_map;

/* Call while the process lives. It holds on to the process's /tmp, so a map that is written only at exit, in
 * a container that is gone by then, can still be read. The file need not exist yet. With `is_dump`, a file
 * that is written anew lists code that has been there for some time, as a JVM's does. Never NULL. */
struct perf_map *perf_map_create(pid_t pid, bool is_dump, struct memory_pool *pool);
void perf_map_destroy(struct perf_map *map);
DEFINE_AUTO(perf_map, perf_map_destroy)

/* The address was sampled at that time. */
void perf_map_want(struct perf_map *map, uint64_t address, int64_t time_ns);

/* Reads what is new in the file, and finds the addresses that are newly wanted. A file that is not a regular
 * one of the process's own user or root is refused with one notice, and so is one from before the process
 * started. True if a wanted address has got a later name. */
bool perf_map_refresh(struct perf_map *map);
/* The same, but cheap when nothing is new. Lines are dated only as closely as this is called. */
bool perf_map_look(struct perf_map *map);

/* The last refresh, after which it holds nothing open and reads no more. */
void perf_map_finish(struct perf_map *map);

/* Whether a refresh has read a map. */
bool perf_map_found(const struct perf_map *map);

/* The text of a line, until the next read. NULL when none covers the address, or it was not wanted before the
 * last read. */
const char *perf_map_first_name(const struct perf_map *map, uint64_t address);
/* NULL if the first name held at that time. Only the last two are kept, so ask before a third can come. */
const char *perf_map_later_name(const struct perf_map *map, uint64_t address, int64_t time_ns);

/* Each address's latest name becomes its first. */
void perf_map_end_round(struct perf_map *map);
