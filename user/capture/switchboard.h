/* Says which events are counted at the moment, and how thinly. Events that share their programs form a
 * *circuit*, and are switched together. For one thread at a time; nothing here waits for the worker. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "include/events.h"

#define MAX_CIRCUITS 16

struct circuit {
    uint64_t codes;                      /* EVENT_BIT of each */
    const char *events[EVENT_CODES + 1]; /* NULL-terminated */
    bool is_periodic;                    /* a timer or a counter, all of whose cost thinning reaches */
    bool is_dear; /* being attached slows the whole machine, by more than its programs' time shows */
};

struct capture_options;
struct cpus;
struct event_set;
struct programs;
struct switchboard;
struct worker;

/* The arguments must outlive the result. Every circuit is on, but counts only from switchboard_start. */
struct switchboard *switchboard_create(const struct capture_options *options,
                                       const struct event_set *event_set, struct programs *programs,
                                       struct cpus *cpus, struct worker *worker);
void switchboard_destroy(struct switchboard *switchboard);

bool switchboard_attach(struct switchboard *switchboard, GError **error);
bool switchboard_start(struct switchboard *switchboard, GError **error);

size_t switchboard_circuit_count(const struct switchboard *switchboard);
const struct circuit *switchboard_circuit(const struct switchboard *switchboard, size_t circuit);

/* Takes one stack where `factor` were taken before any thinning: timers and counters fire that much more
 * rarely and budgets shrink. Totals keep their meaning. */
bool switchboard_set_thinning(struct switchboard *switchboard, size_t circuit, unsigned factor,
                              GError **error);
/* Tells the programs that it is on for one part of the time in this many. */
void switchboard_note_parts(struct switchboard *switchboard, size_t circuit, unsigned parts);
/* While it is off its programs are detached, but for those that end an I/O or a connect under way. */
bool switchboard_set_on(struct switchboard *switchboard, size_t circuit, bool on, GError **error);
/* How long it has counted so far. */
int64_t switchboard_on_ns(const struct switchboard *switchboard, size_t circuit);

/* Times the BPF programs from now on. The kernel then times every BPF program of the machine, which costs
 * two readings of the clock a run; switch it on for short stretches where that matters. */
bool switchboard_set_timing(struct switchboard *switchboard, bool on, GError **error);
/* While timing was on: of one circuit's programs, and of those that all need. */
int64_t switchboard_run_ns(const struct switchboard *switchboard, size_t circuit);
int64_t switchboard_common_run_ns(const struct switchboard *switchboard);
