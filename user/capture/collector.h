/* Turns all that the kernel sends into profiles, window by window. For one thread at a time. */
#pragma once

#include "capture/drain/cutter.h"
#include "capture/load/cpus.h"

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

/* These events have been shed, and their programs detached. */
void collector_abandon(struct collector *collector, uint64_t events);

/* Unlike the rest, this may be called while another thread is at work in the collector. */
bool collector_cut(struct collector *collector, enum cut_kind kind, GError **error);

/* Works through what the inbox holds, and all the cuts. */
bool collector_work(struct collector *collector, GError **error);
/* When to call that again even if nothing arrives, on the monotonic clock; INT64_MAX for never. */
int64_t collector_due_ns(const struct collector *collector);

/* The windows that have been cut and worked through. */
struct profile *collector_take(struct collector *collector);

bool collector_needs_perf_maps(const struct collector *collector);
int64_t collector_occurrences(const struct collector *collector);
