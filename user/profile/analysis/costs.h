/* What each value of a label costs, such as each service, and which of its hosts cost more than the others.
 * Hosts come and go within a range, so a cost is compared as a rate: for a second on one host. */
#pragma once

#include "profile/views/selection.h"

/* A value is present on a host from its first to its last sample of these events or of those asked for, but
 * for the time in which the host recorded nothing. A thread that only sleeps still has samples of offcpu. */
#define PRESENCE_EVENTS "cpu", "offcpu"

struct host_totals {
    /* Samples without stacks, whose labels are the host and at most one other. A level is the mean over its
     * window. */
    struct profile *profile;
    GArray *present_ns;  /* int64_t, by label set; zero for a set that no sample has */
    GArray *recorded_ns; /* int64_t, by window: how much of it counts */
};

/* Takes both over. Each set is present for all of the profile's windows from its first to its last. Without
 * `recorded_ns`, the windows count in full. */
struct host_totals *host_totals_of_windows(struct profile *profile, GArray *recorded_ns);
void host_totals_destroy(struct host_totals *totals);
DEFINE_AUTO(host_totals, host_totals_destroy)

struct coverage {
    unsigned hosts;
    double host_seconds; /* the time of presence, added up over the hosts */
    double seconds;      /* the recorded time of the windows */
};

/* Of totals that have no label but the host. */
struct coverage host_totals_coverage(const struct host_totals *totals);

/* The hosts that are clearly above the others, which are at least half of all. */
struct outliers {
    GPtrArray *hosts; /* the highest first; NULL if there are none */
    double ratio;     /* their mean over that of the others */
};

/* Its strings point into the totals. */
struct cost {
    const char *value; /* empty for samples that lack the label */
    unsigned hosts;
    double rate;             /* of all its hosts together, over the whole range */
    double host_rate;        /* on one host, while it is present */
    double before_host_rate; /* negative if it was not present */
    struct outliers dearer;  /* by their rates */
    struct outliers grown;   /* by their rates over those that they had before */
};

struct cost_question {
    const char *key;
    const char *event;
    enum measure measure;
};

/* Of struct cost, the dearest first. A rate is for a second, but that of a level is its mean. `before` may be
 * NULL. */
GArray *costs_find(const struct cost_question *question, const struct host_totals *totals,
                   const struct host_totals *before);
