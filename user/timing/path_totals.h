/* The figures of one process's call paths, on their way from the kernel or the Java agent into a profile. */
#pragma once

#include <sys/types.h>

#include "profile/model/profile.h"

/* The fields that struct timed_path and the Java agent's records have in common. */
struct path_counts {
    uint64_t entered, timed, thrown;
    uint64_t total_ns, self_ns, max_ns;
};

struct single_call {
    frame_id function;
    label_set_id labels; /* the process's */
    int64_t start_ns;    /* monotonic */
    int64_t duration_ns;
    pid_t tid; /* or 0 */
    const char *thread_name;
    const char *task; /* LABEL_CALL_IN, or NULL */
};

struct path_totals;

struct path_totals *path_totals_create(struct profile *profile);
void path_totals_destroy(struct path_totals *totals);
DEFINE_AUTO(path_totals, path_totals_destroy)

/* In any order. Keys are the caller's own; a path whose parent's key is never added is an outermost call. */
void path_totals_add_path(struct path_totals *totals, uint64_t key, uint64_t parent_key, frame_id function,
                          label_set_id labels, const struct path_counts *counts);
/* After its path. The bucket is that of duration_bucket. */
void path_totals_add_bucket(struct path_totals *totals, uint64_t key, uint64_t bucket, uint64_t count);
/* Any number; each function's slowest are kept. */
void path_totals_add_slow_call(struct path_totals *totals, const struct single_call *call);

/* Adds it all to the profile. */
void path_totals_finish(struct path_totals *totals);

/* Adds to an array of struct kept_stretch, unless that is full. The start is monotonic. */
void path_totals_add_stretch(GArray *stretches, pid_t pid, pid_t tid, int64_t start_ns, int64_t duration_ns);

/* The labels of a process's samples. */
label_set_id path_totals_labels(struct profile *profile, const char *process, int64_t pid);
