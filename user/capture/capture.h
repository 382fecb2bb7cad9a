/* Capture: loads the BPF programs for a choice of events, and turns what they count into profiles.
 *
 *     capture_create -> capture_start -> (capture_end_window | capture_take)* -> capture_stop -> capture_take
 *
 * Windows follow one another with no gap. Every function may be called from any thread. Capture's own threads
 * block all signals. Nothing is pinned, so nothing stays in the kernel however hearth ends. */
#pragma once

#include <sys/types.h>

#include "capture/kernel/machine.h"
#include "capture/load/memory_budget.h"
#include "profile/model/profile.h"

enum capture_scope {
    CAPTURE_MACHINE,
    CAPTURE_PROCESSES, /* and the children that they start from then on */
    CAPTURE_COMMAND,   /* likewise, but one held process, from its next exec on */
    CAPTURE_CGROUP,    /* and those below it */
};

struct capture_target {
    enum capture_scope scope;
    const pid_t *pids;
    size_t pid_count;
    bool with_children;      /* CAPTURE_PROCESSES also takes the descendants that exist already */
    const char *program;     /* what the held process will run, so that its tables can be loaded first */
    const char *cgroup_path; /* a directory in a cgroup file system */
};

/* Appends to `labels`, of struct label, what is known of a pod, and its workload as the service. It is called
 * on capture's threads, and must not wait. */
struct placement;
struct pod_labeller {
    void (*append)(void *data, const struct placement *placement, struct profile *profile, GArray *labels);
    void *data;
};

struct capture_options {
    struct capture_target target;
    /* NULL-terminated, as the user wrote them: `wall`, `tcp`, `cpi` and `all` are expanded here. */
    const char *const *events;
    unsigned frequency_hz;
    /* For a run of months: small buffers, low budgets, budgets for faults, disk and TCP too, and no list of
     * the longest waits. */
    bool continuous;
    int64_t max_memory_bytes; /* resident and in the kernel; 0 for no bound */
    bool exact;               /* no budgets at all */
    bool keeps_timeline;      /* if waits are recorded; for a capture that is taken once, at its end */
    bool java_perf_map;
    int64_t min_wait_ns;
    const char *wait_states;  /* such as "uninterruptible,stopped"; NULL for all */
    bool labels_services;     /* adds the labels of process/container.h */
    struct pod_labeller pods; /* with labels_services; optional */
    bool never_starts;        /* so the target's files are not read, and get no probes */
};

/* Whether this machine and these privileges allow recording at all. */
bool capture_check_machine(GError **error);
/* Whether one event can be recorded here. An unknown name is a usage error. `*machine` starts as NULL, and
 * keeps what is slow to read for the next call. */
bool capture_check_event(struct machine **machine, const char *name, GError **error);

/* The usage errors that capture_create would give; needs no privileges and no target. */
bool capture_check_options(const struct capture_options *options, GError **error);

struct capture;

/* Checks, and loads the programs. Nothing is counted yet. */
struct capture *capture_create(const struct capture_options *options, GError **error);
void capture_destroy(struct capture *capture);
DEFINE_AUTO(capture, capture_destroy)

/* The events that profiles will hold, after expansion; NULL-terminated. */
const char *const *capture_events(const struct capture *capture);

/* Opens the first window. A held command may be released once this returns. */
bool capture_start(struct capture *capture, GError **error);
/* Ends the open window and opens the next, without waiting for names. The ended one waits for capture_take.
 */
bool capture_end_window(struct capture *capture, GError **error);
/* Ends the last window, charging what is still under way. Nothing is counted afterwards. */
bool capture_stop(struct capture *capture, GError **error);
/* Ends the open window, if there is one, and gives all windows not yet taken, with every event described
 * even if it has no samples, and the losses of that time. Samples have the labels process, pid, thread and
 * tid, and by event: state, fault, device, peer, result, wait_reason; and those that a goroutine has. */
struct profile *capture_take(struct capture *capture, GError **error);

/* Takes over an array of struct kept_stretch, for timeline_keep. It never waits for capture's threads. */
void capture_keep_stretches(struct capture *capture, GArray *stretches);

/* Whether some frames wait for a perf map, which a process may write only as it exits. */
bool capture_needs_perf_maps(struct capture *capture);

/* For thinning and slicing, once capture has started. */
struct switchboard *capture_switchboard(struct capture *capture);

/* Its figures may be read from any thread. The pool of unstored windows is the caller's. */
struct memory_budget *capture_memory(struct capture *capture);

/* These never wait for capture's threads. When the first window opened, on the monotonic clock; and what the
 * ended windows hold, all events together. */
int64_t capture_started_ns(const struct capture *capture);
int64_t capture_occurrences(const struct capture *capture);
/* Of a CAPTURE_PROCESSES or CAPTURE_COMMAND target, children included. */
int64_t capture_live_processes(const struct capture *capture);
