/* Timed calls (see calls.h) summed by method, over all threads and call paths. */
#pragma once

#include "profile/model/calls.h"

struct callee_row {
    const struct method_row *method;
    int64_t count;    /* calls made directly by finished calls of the caller */
    int64_t total_ns; /* their time, each instant once, so never more than the caller's total */
};

struct method_row {
    const char *name;
    const char *signature;
    bool overloaded; /* another row has the same name */
    int64_t count;
    int64_t total_ns;     /* each instant once, however deep the recursion */
    int64_t durations_ns; /* the sum over all calls, for the mean */
    int64_t self_ns;
    int64_t max_ns;
    int64_t exceptions, unfinished, unstarted;
    GArray *buckets; /* struct call_bucket, shortest first */
    GArray *callees; /* struct callee_row, most time first */
};

/* The rows, most total time first; none if the profile has no timed calls. They point into the profile. */
GPtrArray *call_table_create(const struct profile *profile);

/* The duration within which `percent` of the calls ended. False without a histogram. */
bool method_row_percentile(const struct method_row *row, int percent, int64_t *duration_ns);
