/* The thread that keeps a table of pods up to date: it lists those of one node, watches for changes, and
 * lists again after anything has gone wrong. Nothing waits for it. */
#pragma once

#include "kubernetes/api_server.h"
#include "kubernetes/pod_table.h"

struct pod_watch;

/* The arguments must outlive the result. */
struct pod_watch *pod_watch_start(struct api_server *server, const char *node, struct pod_table *table);
void pod_watch_stop(struct pod_watch *watch);

struct watch_counts {
    bool is_up; /* the pods have been listed, and changes are coming in */
    uint64_t lists;
    uint64_t expiries;
    uint64_t failures;
};
struct watch_counts pod_watch_counts(const struct pod_watch *watch);
