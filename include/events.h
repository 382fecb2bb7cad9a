/* The table of events. The programs' codes, the help, the completions, the palettes and the agent's defaults
 * all come from it, in its order. To add an event, see docs/architecture.md.
 *
 *     RECORDED(code, source, KIND)    hearth counts it, with the struct event_source of user/capture/events
 *     PROBE(first code, source, KIND) likewise, but the name is a prefix, and each probe takes a code
 *     COMBINED((parts), KIND)         a view of other events
 *     OTHER(KIND)                     it comes from `hearth time`, from other tools, or with another event
 *
 * KIND is: name, title, measures, default measure, what a count counts, palette, and enum event_trait. */
#pragma once

// clang-format off
#define EVENT_TABLE(RECORDED, PROBE, COMBINED, OTHER)                                                        \
    RECORDED(CPU, cpu_source, "cpu", "CPU",                                                                  \
             COUNT | TIME, COUNT, "samples", "java", IN_AGENT)                                               \
    RECORDED(OFFCPU, scheduler_source, "offcpu", "Off-CPU time",                                             \
             COUNT | TIME, TIME, "waits", "io", IN_AGENT | IS_WAIT | HAS_SINGLE_WAITS)                       \
    RECORDED(RUNQ, scheduler_source, "runq", "Run-queue time",                                               \
             COUNT | TIME, TIME, "waits", "io", IN_AGENT)                                                    \
    COMBINED(("cpu", "offcpu", "runq"), "wall", "Wall-clock time",                                           \
             TIME, TIME, "samples", "java", IS_WAIT | HAS_SINGLE_WAITS)                                      \
    RECORDED(WAKEUP, scheduler_source, "wakeup", "Waits and their wakers",                                   \
             COUNT | TIME, TIME, "wake-ups", "chain", IS_WAIT | HAS_SINGLE_WAITS)                            \
    RECORDED(LOCK, scheduler_source, "lock", "Lock waits and their holders",                                 \
             COUNT | TIME, TIME, "waits", "chain", IS_WAIT)                                                  \
    RECORDED(SWITCHES, scheduler_source, "switches", "Context switches",                                     \
             COUNT, COUNT, "switches", "io", 0)                                                              \
    RECORDED(TASKS, tasks_source, "tasks", "Goroutines' time",                                               \
             COUNT | TIME, TIME, "samples", "io", IS_WAIT)                                                   \
    RECORDED(FAULTS, faults_source, "faults", "Page faults",                                                 \
             COUNT | BYTES, COUNT, "faults", "mem", IN_AGENT)                                                \
    RECORDED(MALLOC, malloc_source, "malloc", "Native allocations",                                          \
             COUNT | BYTES, BYTES, "allocations", "mem", NEEDS_PROBES)                                       \
    RECORDED(INUSE, malloc_source, "inuse", "Memory in use",                                                 \
             COUNT | BYTES, BYTES, "objects", "mem", NEEDS_PROBES | IS_LEVEL)                                \
    RECORDED(DISK, disk_source, "disk", "Disk I/O",                                                          \
             COUNT | TIME | BYTES, COUNT, "I/Os", "io", IN_AGENT)                                            \
    RECORDED(TCP_CONNECT, tcp_source, "tcp-connect", "TCP connections opened",                               \
             COUNT | TIME, COUNT, "connections", "io", MARKS_ITS_PART)                                       \
    RECORDED(TCP_ACCEPT, tcp_source, "tcp-accept", "TCP connections accepted",                               \
             COUNT, COUNT, "connections", "io", MARKS_ITS_PART)                                              \
    RECORDED(TCP_SEND, tcp_source, "tcp-send", "TCP sends",                                                  \
             COUNT | BYTES, COUNT, "calls", "io", MARKS_ITS_PART)                                            \
    RECORDED(TCP_RECEIVE, tcp_source, "tcp-receive", "TCP receives",                                         \
             COUNT | BYTES, COUNT, "calls", "io", MARKS_ITS_PART)                                            \
    COMBINED(("tcp-connect", "tcp-accept", "tcp-send", "tcp-receive"), "tcp", "TCP",                         \
             COUNT | BYTES, COUNT, "calls", "io", IN_AGENT)                                                  \
    RECORDED(ALLOC, alloc_source, "alloc", "Allocations",                                                    \
             COUNT | BYTES, BYTES, "allocations", "mem", NEEDS_PROBES)                                       \
    RECORDED(PAUSE, pause_source, "pause", "Pauses",                                                         \
             COUNT | TIME, TIME, "pauses", "io", IN_AGENT | HAS_SINGLE_WAITS)                                \
    RECORDED(HEAP, pause_source, "heap", "Heap after collections",                                           \
             BYTES, BYTES, "readings", "mem", IN_AGENT | IS_LEVEL)                                           \
    RECORDED(LLC_MISSES, counters_source, "llc-misses", "Last-level cache misses",                           \
             COUNT, COUNT, "misses", "mem", IN_AGENT | IS_COUNTER)                                           \
    RECORDED(STALLS, counters_source, "stalls", "Stalled cycles",                                            \
             COUNT, COUNT, "cycles", "java", IS_COUNTER)                                                     \
    RECORDED(CYCLES, counters_source, "cycles", "CPU cycles",                                                \
             COUNT, COUNT, "cycles", "java", IS_COUNTER)                                                     \
    RECORDED(INSTRUCTIONS, counters_source, "instructions", "Instructions",                                  \
             COUNT, COUNT, "instructions", "java", IS_COUNTER | IS_DIVISOR)                                  \
    COMBINED(("cycles", "instructions"), "cpi", "Cycles per instruction",                                    \
             COUNT, COUNT, "cycles", "java", 0)                                                              \
    PROBE(FIRST_TRACEPOINT, tracepoints_source, "tracepoint:", "Tracepoint hits",                            \
          COUNT, COUNT, "hits", "java", 0)                                                                   \
    PROBE(FIRST_UPROBE, uprobes_source, "uprobe:", "Function calls",                                         \
          COUNT, COUNT, "hits", "java", 0)                                                                   \
    OTHER(EVENT_LONGEST_WAITS, "Longest waits",                                                              \
          COUNT | TIME, TIME, "waits", "java", IS_WAIT)                                                      \
    OTHER("calls", "Method time",                                                                            \
          COUNT | TIME, TIME, "calls", "java", 0)
// clang-format on

#define EVENT_ROW_IGNORED(...)

#define TRACEPOINT_SLOTS 8
#define UPROBE_SLOTS 17

#define EVENT_ROW_CODE(code, ...) EVENT_##code,
enum event_code {
    EVENT_TABLE(EVENT_ROW_CODE, EVENT_ROW_IGNORED, EVENT_ROW_IGNORED, EVENT_ROW_IGNORED)
    /* Probes get their codes as they are named. */
    EVENT_FIRST_TRACEPOINT,
    EVENT_FIRST_UPROBE = EVENT_FIRST_TRACEPOINT + TRACEPOINT_SLOTS,
    EVENT_CODES = EVENT_FIRST_UPROBE + UPROBE_SLOTS,
};
_Static_assert(EVENT_CODES < 64, "a set of events is one word");

#define EVENT_BIT(code) (1ULL << (code))
/* Those from `first` up to, and not with, `end`. */
#define EVENT_BITS(first, end) (EVENT_BIT(end) - EVENT_BIT(first))
#define ALL_EVENTS EVENT_BITS(0, EVENT_CODES)
