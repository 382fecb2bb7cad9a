/* Fits a profile to a receiver that, like Pyroscope, stores a series for each distinct set of labels, and
 * limits the number of series, their labels and the depth of stacks. */
#pragma once

#include "profile/model/profile.h"

struct series_rules {
    char *const *kept_keys; /* stay however many series they make; NULL-terminated */
    /* What the receiver gets for the key of a label in `set`. The caller frees it. */
    char *(*name)(const struct profile *profile, label_set_id set, const char *key);
    const char *service_key; /* gets series_service(), before any label; may be NULL */
    size_t later_labels;     /* that a scraper adds on the way, and that need room too */
};

/* Of a process's or a service's name. Each of the kernel's threads is a process, and most are named after
 * their CPU: kworker/3:1, migration/12. */
size_t series_length_without_cpu(const char *name);

const char *series_service(const struct profile *profile, label_set_id set);

/* A copy with no side events, in which every sample has LABEL_PUSHED_EVENT. The same profile always gives the
 * same copy. */
struct profile *series_fit(const struct profile *from, const struct series_rules *rules);
