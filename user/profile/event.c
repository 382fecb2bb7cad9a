#include "profile/event.h"

#include <glib.h>
#include <string.h>

#define COUNT MEASURE_BIT(MEASURE_COUNT)
#define TIME MEASURE_BIT(MEASURE_TIME)
#define BYTES MEASURE_BIT(MEASURE_BYTES)
#define KIND(event_name, all, first, unit, ...)                                                              \
    {                                                                                                        \
        .event = {.name = (event_name),                                                                      \
                  .measures = (all),                                                                         \
                  .default_measure = (first),                                                                \
                  .count_unit = (unit)},                                                                     \
        .title = __VA_ARGS__                                                                                 \
    }

static const struct event_kind kinds[] = {
    KIND("cpu", COUNT | TIME, MEASURE_COUNT, "samples", "CPU"),
    KIND("offcpu", COUNT | TIME, MEASURE_TIME, "waits", "Off-CPU time"),
    KIND("runq", COUNT | TIME, MEASURE_TIME, "waits", "Run-queue time"),
    KIND("wall", TIME, MEASURE_TIME, "samples", "Wall-clock time", .parts = {"cpu", "offcpu", "runq"}),
    KIND("wakeup", COUNT | TIME, MEASURE_TIME, "wake-ups", "Waits and their wakers"),
    KIND("switches", COUNT, MEASURE_COUNT, "switches", "Context switches"),
    KIND("faults", COUNT | BYTES, MEASURE_COUNT, "faults", "Page faults"),
    KIND("disk", COUNT | TIME | BYTES, MEASURE_COUNT, "I/Os", "Disk I/O"),
    KIND("tcp-connect", COUNT | TIME, MEASURE_COUNT, "connections", "TCP connections opened"),
    KIND("tcp-accept", COUNT, MEASURE_COUNT, "connections", "TCP connections accepted"),
    KIND("tcp-send", COUNT | BYTES, MEASURE_COUNT, "calls", "TCP sends"),
    KIND("tcp-receive", COUNT | BYTES, MEASURE_COUNT, "calls", "TCP receives"),
    KIND("tcp", COUNT | BYTES, MEASURE_COUNT, "calls", "TCP",
         .parts = {"tcp-connect", "tcp-accept", "tcp-send", "tcp-receive"}),
    KIND("llc-misses", COUNT, MEASURE_COUNT, "misses", "Last-level cache misses"),
    KIND("stalls", COUNT, MEASURE_COUNT, "cycles", "Stalled cycles"),
    KIND("cycles", COUNT, MEASURE_COUNT, "cycles", "CPU cycles"),
    KIND("instructions", COUNT, MEASURE_COUNT, "instructions", "Instructions"),
    KIND("cpi", COUNT, MEASURE_COUNT, "cycles", "Cycles per instruction",
         .parts = {"cycles", "instructions"}),
    KIND("tracepoint:", COUNT, MEASURE_COUNT, "hits", "Tracepoint hits"),
    KIND("uprobe:", COUNT, MEASURE_COUNT, "hits", "Function calls"),
    KIND(EVENT_LONGEST_WAITS, COUNT | TIME, MEASURE_TIME, "waits", "Longest waits"),
    KIND("alloc", COUNT | BYTES, MEASURE_BYTES, "allocations", "Allocations"),
    KIND("lock", COUNT | TIME, MEASURE_TIME, "waits", "Lock waits"),
    KIND("calls", COUNT | TIME, MEASURE_TIME, "calls", "Method time"),
};

/* What these measure depends on the file that they come from, so they are no kinds. */
static const char *const imported_titles[][2] = {
    {"cpu-time", "CPU time"},        {"native", "Threads in native code"},
    {"threads", "Threads"},          {"alloc-tlab", "Allocations (TLAB events)"},
    {"inuse", "Memory in use"},      {"malloc", "Native allocations"},
    {"park", "Parked threads"},      {"wait", "Monitor waits"},
    {"file-read", "File reads"},     {"file-write", "File writes"},
    {"socket-read", "Socket reads"}, {"socket-write", "Socket writes"},
};

static const char *const measure_names[MEASURE_KINDS] = {"count", "time", "bytes"};

const struct event_kind *event_kinds(size_t *count)
{
    *count = G_N_ELEMENTS(kinds);
    return kinds;
}

const struct event_kind *event_kind_find(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        const char *known = kinds[i].event.name;
        if (g_str_has_suffix(known, ":") ? g_str_has_prefix(name, known) : strcmp(name, known) == 0)
            return &kinds[i];
    }
    return NULL;
}

const char *event_title(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(imported_titles); i++) {
        if (strcmp(name, imported_titles[i][0]) == 0)
            return imported_titles[i][1];
    }
    /* A probe's own name says more than the title of its kind. */
    const struct event_kind *kind = event_kind_find(name);
    return kind && strcmp(kind->event.name, name) == 0 ? kind->title : name;
}

struct event event_describe(const char *name)
{
    const struct event_kind *kind = event_kind_find(name);
    struct event event = kind ? kind->event : (struct event){.measures = COUNT, .count_unit = "samples"};
    event.name = name;
    return event;
}

const char *measure_name(enum measure measure)
{
    return measure_names[measure];
}

bool measure_from_name(const char *name, enum measure *measure)
{
    for (enum measure candidate = 0; candidate < MEASURE_KINDS; candidate++) {
        if (strcmp(name, measure_names[candidate]) == 0) {
            *measure = candidate;
            return true;
        }
    }
    return false;
}

const char *loss_cause_name(enum loss_cause cause)
{
    static const char *const names[LOSS_CAUSES] = {"map_full",    "map_busy",  "ring_full",
                                                   "walk_failed", "recursion", "throttled"};
    return names[cause];
}
