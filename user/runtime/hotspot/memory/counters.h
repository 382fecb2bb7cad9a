/* HotSpot's performance counters, which jstat reads from a file. They are read from the JVM's memory, where
 * they are under -XX:+PerfDisableSharedMem too. All of it is untrusted. */
#pragma once

#include "base/reader.h"
#include "include/runtime/hotspot/probes.h"

enum {
    COUNTERS_MOST_BYTES = 2 << 20, /* the limit of -XX:PerfDataMemorySize */
    COUNTERS_HEADER_BYTES = 32,
    COUNTERS_SPACES = 4,
};

/* Where the counters that hearth uses lie, from the start of their memory; 0 for one that is missing. */
struct counter_offsets {
    uint32_t frequency, safepoints, reaching, stopped, cause, last_cause;
    struct {
        uint32_t name, count, time, entered, left;
    } collectors[JVM_COLLECTORS];
    struct {
        uint32_t name, used;
    } spaces[COUNTERS_SPACES];
    uint32_t end; /* of the last of them */
};

/* How a collector's counters are to be taken. */
enum collector_habit {
    COLLECTOR_STOPS,      /* all its work is in pauses, and `last_cause` is that of its latest */
    COLLECTOR_CONCURRENT, /* it counts the pauses of a cycle, and `cause` may be the cycle's */
    COLLECTOR_OVERLAPS,   /* likewise, but another's cycle overwrites `cause`: generational ZGC */
    COLLECTOR_MIXES,      /* it counts concurrent work as pauses: Shenandoah */
};

struct collector_counts {
    char name[JVM_CAUSE_BYTES];
    enum collector_habit habit;
    bool is_running;
    int64_t count, time_ns; /* of those that have ended */
    int64_t last_start_ns, last_ns;
};

struct counters {
    int64_t safepoints; /* that have begun */
    int64_t reaching_ns;
    int64_t stopped_ns; /* once all threads had stopped */
    struct collector_counts collectors[JVM_COLLECTORS];
    char cause[JVM_CAUSE_BYTES], last_cause[JVM_CAUSE_BYTES]; /* empty for none */
    bool has_heap;
    int64_t heap_bytes; /* in use outside eden */
};

/* How many bytes are in use, by their header; 0 until the JVM has started. */
size_t counters_size(struct reader header);
/* False if they lack the counters of safepoints. */
bool counters_locate(struct reader memory, struct counter_offsets *offsets);
/* `memory` need not go beyond `offsets->end`. `version` is the JDK's. */
bool counters_read(struct reader memory, const struct counter_offsets *offsets, unsigned version,
                   struct counters *counters);

/* Makes a cause that was copied from the counters into a string, which is empty for "No GC". */
void counters_tidy_cause(char cause[JVM_CAUSE_BYTES]);
