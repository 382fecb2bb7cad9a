/* Turns all that the kernel sends into profiles, window by window. For one thread at a time. */
#pragma once

#include "capture/count_maps.h"

struct collector;

/* The arguments must outlive the result. */
struct collector *collector_create(const struct capture_options *options, const struct choice *choice,
                                   const struct limits *limits, struct programs *programs,
                                   struct inbox *inbox, struct cpus *cpus, GError **error);
void collector_destroy(struct collector *collector);

/* Learns of the target's processes, and loads their tables. */
void collector_warm_up(struct collector *collector);

/* Opens the first window. */
void collector_start(struct collector *collector);
/* Begins to time the threads that are off the CPU now. */
bool collector_adopt_sleepers(struct collector *collector, GError **error);

/* These events have been shed, and their programs detached. */
void collector_abandon(struct collector *collector, uint64_t events);

/* Works through what the inbox holds. */
bool collector_work(struct collector *collector, GError **error);

/* Ends the counting at once, if no waits have to be charged first. Unlike the rest, it may be called while
 * another thread is at work in the collector. */
void collector_stop_early(struct collector *collector);

/* After the `last` window, nothing more is counted. */
bool collector_end_window(struct collector *collector, bool last, GError **error);
struct profile *collector_take(struct collector *collector);

bool collector_needs_perf_maps(const struct collector *collector);
int64_t collector_occurrences(const struct collector *collector);
