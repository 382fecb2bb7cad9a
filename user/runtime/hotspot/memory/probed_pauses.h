/* `pause` from the probes on a JVM's safepoints, checked against its counters. */
#pragma once

#include "runtime/hotspot/memory/counters.h"
#include "runtime/reading.h"

struct pause_sum {
    int64_t count, time_ns;
};

/* Zero for a JVM of which all is wanted. */
struct probed_pauses {
    int64_t since_ns;
    struct pause_sum explained; /* the counters at that time, and all that has been given since */
    int64_t looked_ns;
    struct pause_sum counted;    /* the counters then */
    struct pause_sum since_look; /* given, and begun after that */
};

/* `kind` is NULL if it is not known. `counters` may be old, and zero if the JVM has none. */
void probed_pauses_add(struct probed_pauses *pauses, const struct jvm_pause *pause, const char *kind,
                       const struct counters *counters, const struct reading_request *request);

/* Leaves out what the counters had, which were read after `before_ns`. */
void probed_pauses_skip(struct probed_pauses *pauses, const struct counters *now, int64_t before_ns);
/* Gives the pauses that the counters had at the last look and that no probe has told of, as those of a JVM
 * that ran before it had its probes. `now` has just been read, or is NULL if it cannot be. */
void probed_pauses_check(struct probed_pauses *pauses, const struct counters *now,
                         const struct reading_request *request);
