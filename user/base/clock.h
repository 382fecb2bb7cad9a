/* Clocks, in nanoseconds. */
#pragma once

#include <stdint.h>
#include <time.h>

#define NS_PER_US INT64_C(1000)
#define NS_PER_MS INT64_C(1000000)
#define NS_PER_S INT64_C(1000000000)

static inline int64_t clock_read_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * NS_PER_S + now.tv_nsec;
}

static inline int64_t clock_monotonic_ns(void)
{
    return clock_read_ns(CLOCK_MONOTONIC);
}

static inline int64_t clock_unix_ns(void)
{
    return clock_read_ns(CLOCK_REALTIME);
}

/* What turns monotonic time into Unix time. The best of a few readings, since one may be interrupted. */
static inline int64_t clock_unix_offset_ns(void)
{
    int64_t offset_ns = 0, least_gap_ns = INT64_MAX;
    for (int i = 0; i < 4; i++) {
        int64_t before_ns = clock_monotonic_ns(), unix_ns = clock_unix_ns();
        int64_t gap_ns = clock_monotonic_ns() - before_ns;
        if (gap_ns < least_gap_ns) {
            least_gap_ns = gap_ns;
            offset_ns = unix_ns - before_ns - gap_ns / 2;
        }
    }
    return offset_ns;
}
