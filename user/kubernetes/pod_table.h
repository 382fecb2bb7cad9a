/* The pods of this node by UID, in bounded memory, and the labels that they give to samples. A pod that has
 * left stays for as long as samples of it may come, unless a present one needs its room. Safe from any
 * thread. Times are on the monotonic clock. */
#pragma once

#include "kubernetes/pod.h"
#include "process/container.h"
#include "profile/model/profile.h"

#define POD_TABLE_MAX_BYTES ((size_t)4 << 20)

struct pod_table;

/* The pod labels with `label_keys` are given to samples too. A pod that has left is forgotten when nothing
 * has asked for it in `linger_ns`. */
struct pod_table *pod_table_create(const char *const *label_keys, int64_t linger_ns);
void pod_table_destroy(struct pod_table *table);
DEFINE_AUTO(pod_table, pod_table_destroy)

const char *const *pod_table_label_keys(const struct pod_table *table);
/* What such a label is called on a sample: pod_label_KEY, with underscores for punctuation. */
char *pod_label_name(const char *key);

/* Takes the pod over. NULL stands for one that could not be read, and is counted as dropped. */
void pod_table_put(struct pod_table *table, struct pod *pod, bool is_deleted, int64_t now_ns);
/* Before a list: every pod has left, unless it is put again. */
void pod_table_begin_list(struct pod_table *table, int64_t now_ns);
/* Only for when the table is up to date, so that an outage forgets nothing. */
void pod_table_expire(struct pod_table *table, int64_t now_ns);

/* Appends to `labels`, of struct label, with the workload as the service. */
void pod_table_label(struct pod_table *table, const struct placement *placement, struct profile *profile,
                     GArray *labels, int64_t now_ns);
/* A copy of the container's name, or NULL. Then `*unnamed_since_ns` is when pod_table_label first met that
 * container, if that is known, and otherwise 0. */
char *pod_table_container_name(struct pod_table *table, const struct placement *placement,
                               int64_t *unnamed_since_ns);

struct pod_counts {
    size_t present;
    size_t bytes;
    uint64_t dropped; /* descriptions that were unreadable or found no room */
    uint64_t misses;  /* times that a pod was asked for and not known */
};
struct pod_counts pod_table_counts(struct pod_table *table);
