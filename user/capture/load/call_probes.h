/* Loads the program that times native calls, and places its probes. A probe belongs to one process: no other
 * that runs the same file gets a breakpoint. Nothing is pinned, so the kernel removes the probes however
 * hearth ends. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "include/call_timing.h"

struct call_probe {
    uint64_t file_offset;
    uint16_t flags; /* enum probe_flag */
    uint16_t function;
};

struct call_probes;

struct call_probes *call_probes_create(GError **error);
void call_probes_destroy(struct call_probes *probes);
DEFINE_AUTO(call_probes, call_probes_destroy)

/* The process need not have mapped the file yet. `name` is for messages. */
bool call_probes_attach(struct call_probes *probes, pid_t pid, int file_fd, const char *name,
                        const struct call_probe *list, size_t count, GError **error);
void call_probes_detach(struct call_probes *probes, pid_t pid);

/* Counting begins now, or if `held_pid` is not 0, at that process's next exec. */
void call_probes_start(struct call_probes *probes, pid_t held_pid);
/* Ends the counting and removes every probe. */
void call_probes_stop(struct call_probes *probes);

/* struct slow_call_key, by address, to struct timed_call. */
GHashTable *call_probes_read_slowest(struct call_probes *probes);

struct call_results {
    GHashTable *paths;   /* uint64_t key to struct timed_path */
    GHashTable *buckets; /* struct timed_bucket, by address, to its uint64_t count */
    uint64_t lost_calls;
    uint64_t lost_durations; /* missing from the buckets alone */
    uint64_t lost_slow_calls;
    uint64_t forks; /* by processes with probes */
};

/* Call after call_probes_stop. The caller frees the tables. */
struct call_results call_probes_read(struct call_probes *probes);
