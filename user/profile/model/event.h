/* Events: what a sample counts, in which measures, and how much of it could not be kept. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "include/events.h"
#include "include/stop_reason.h"

enum measure {
    MEASURE_COUNT,
    MEASURE_TIME, /* nanoseconds */
    MEASURE_BYTES,
    MEASURE_KINDS,
};
#define MEASURE_BIT(measure) (1u << (measure))

/* A lost occurrence is also in the samples: under a `[lost]` frame, or under its stack with a measure
 * missing. */
enum loss_cause {
    LOSS_MAP_FULL,
    LOSS_MAP_BUSY,
    LOSS_RING_FULL,
    LOSS_WALK_FAILED,
    LOSS_RECURSION,
    LOSS_THROTTLED,
    LOSS_NO_MEMORY,
    LOSS_CAUSES,
};

struct event {
    const char *name;
    unsigned measures; /* MEASURE_BIT of each that the samples carry */
    enum measure default_measure;
    const char *count_unit;  /* what MEASURE_COUNT counts, in the plural: "samples", "faults" */
    unsigned count_decimals; /* counts are multiplied by ten to this power, for inputs with fractions */
    int64_t period;          /* nanoseconds or counter events between samples; 0 when not periodic */
    bool weighted;           /* a budget was passed, so some stacks stand for several occurrences */
    int64_t lost[LOSS_CAUSES];
    /* Occurrences whose stacks begin with `[incomplete]`. Only capture knows this; no file keeps it. */
    int64_t incomplete[STOP_REASONS];
};

/* The longest single waits are the samples of this event, one each: the sleeper's stack, then a `--` frame
 * and the waker's stack where that is known, with the label LABEL_WAIT_START. It is no choice for -e. */
#define EVENT_LONGEST_WAITS "longest-waits"
#define EVENT_NAME_TASKS "tasks"

enum event_trait {
    EVENT_IN_AGENT = 1,         /* by default */
    EVENT_IS_WAIT = 2,          /* its threads may be idle, and --hide-idle applies */
    EVENT_HAS_SINGLE_WAITS = 4, /* it is or holds blocked time, and comes with EVENT_LONGEST_WAITS */
    EVENT_IS_COUNTER = 8,       /* of the hardware's, which many machines lack */
    EVENT_IS_DIVISOR = 16,      /* as a part, it divides the others */
    EVENT_MARKS_ITS_PART = 32,  /* as a part, it ends in a frame with the last word of its name */
    EVENT_IS_LEVEL = 64,        /* each window says how much there is, so windows are never added up */
    EVENT_NEEDS_PROBES = 128,   /* which are breakpoints in the target, so -e all leaves it out */
};

enum event_origin {
    EVENT_RECORDED,
    EVENT_PROBE,
    EVENT_COMBINED,
    EVENT_FROM_ELSEWHERE,
};

/* A row of include/events.h. */
struct event_kind {
    struct event event;
    const char *title;
    const char *palette;
    unsigned traits; /* enum event_trait */
    enum event_origin origin;
    enum event_code code; /* if it is recorded; of a kind of probe, the first */
    const char *parts[5]; /* if it is combined; NULL-terminated */
};

/* The events that hearth knows by name, recorded or imported. Probes match by their prefix. */
const struct event_kind *event_kinds(size_t *count);
const struct event_kind *event_kind_find(const char *name);
/* Those of one origin, as "cpu, offcpu"; for g_free. */
char *event_names(enum event_origin origin);

/* Also for what only other tools record. False for an unknown event. */
bool event_has_trait(const char *name, enum event_trait trait);

/* What a graph of the event is called: its kind's title, one for what only other tools record, or `name`. */
const char *event_title(const char *name);

/* The usual description of the named event; plain "samples" for an unknown one. Points at `name`. */
struct event event_describe(const char *name);

const char *measure_name(enum measure measure);
bool measure_from_name(const char *name, enum measure *measure);
const char *loss_cause_name(enum loss_cause cause);
const char *stop_reason_name(enum stop_reason reason);

/* Adds to `sum` what `part` says of its losses, its incomplete stacks and its weights. */
void event_add_shortfalls(struct event *sum, const struct event *part);
