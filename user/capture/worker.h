/* Turns all that the kernel sends into profiles, window by window. For one thread at a time. */
#pragma once

#include "capture/drain/drainer.h"
#include "capture/rings/cpus.h"

struct worker;

/* The arguments must outlive the result. */
struct worker *worker_create(const struct capture_options *options, const struct event_set *event_set,
                             const struct limits *limits, struct programs *programs, struct inbox *inbox,
                             struct cpus *cpus, GError **error);
void worker_destroy(struct worker *worker);

/* Learns of the target's processes, and loads their tables. */
void worker_warm_up(struct worker *worker);

/* Opens the first window. */
void worker_start(struct worker *worker);

/* Unlike the rest, these two may be called while another thread is at work in the worker. */
bool worker_drain(struct worker *worker, enum drain_kind kind, GError **error);
void worker_keep_stretches(struct worker *worker, GArray *stretches);

/* Works through what the inbox holds, and all the drains. */
bool worker_work(struct worker *worker, GError **error);
/* When to call that again even if nothing arrives, on the monotonic clock. */
int64_t worker_due_ns(const struct worker *worker);

/* The windows that have been drained and worked through. */
struct profile *worker_take(struct worker *worker, GError **error);

bool worker_needs_perf_maps(const struct worker *worker);
int64_t worker_occurrences(const struct worker *worker);
