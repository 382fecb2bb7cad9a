#include "profile/model/event.h"

#include <glib.h>
#include <string.h>

#include "profile/model/profile.h"

#define COUNT MEASURE_BIT(MEASURE_COUNT)
#define TIME MEASURE_BIT(MEASURE_TIME)
#define BYTES MEASURE_BIT(MEASURE_BYTES)
#define IN_AGENT EVENT_IN_AGENT
#define IS_WAIT EVENT_IS_WAIT
#define HAS_SINGLE_WAITS EVENT_HAS_SINGLE_WAITS
#define IS_COUNTER EVENT_IS_COUNTER
#define IS_DIVISOR EVENT_IS_DIVISOR
#define MARKS_ITS_PART EVENT_MARKS_ITS_PART
#define IS_LEVEL EVENT_IS_LEVEL
#define NEEDS_PROBES EVENT_NEEDS_PROBES

#define KIND(event_name, its_title, all, first, unit, its_palette, its_traits)                               \
    .event = {.name = (event_name),                                                                          \
              .measures = (all),                                                                             \
              .default_measure = __builtin_ctz(first),                                                       \
              .count_unit = (unit)},                                                                         \
    .title = (its_title), .palette = (its_palette), .traits = (its_traits)
#define LIST(...)                                                                                            \
    {                                                                                                        \
        __VA_ARGS__                                                                                          \
    }
#define RECORDED(its_code, source, ...)                                                                      \
    {KIND(__VA_ARGS__), .origin = EVENT_RECORDED, .code = EVENT_##its_code},
#define PROBE(its_code, source, ...) {KIND(__VA_ARGS__), .origin = EVENT_PROBE, .code = EVENT_##its_code},
#define COMBINED(its_parts, ...) {KIND(__VA_ARGS__), .origin = EVENT_COMBINED, .parts = LIST its_parts},
#define OTHER(...) {KIND(__VA_ARGS__), .origin = EVENT_FROM_ELSEWHERE},

static const struct event_kind kinds[] = {EVENT_TABLE(RECORDED, PROBE, COMBINED, OTHER)};

/* What these measure depends on the file that they come from, so they are no kinds. */
static const struct imported_event {
    const char *name, *title;
    unsigned traits;
} imported_events[] = {
    {"cpu-time", "CPU time", 0},
    {"native", "Threads in native code", IS_WAIT},
    {"threads", "Threads", IS_WAIT},
    {"goroutine", "goroutine", IS_WAIT},
    {"alloc-tlab", "Allocations (TLAB events)", 0},
    {"park", "Parked threads", IS_WAIT},
    {"wait", "Monitor waits", IS_WAIT},
    {"file-read", "File reads", 0},
    {"file-write", "File writes", 0},
    {"socket-read", "Socket reads", 0},
    {"socket-write", "Socket writes", 0},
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
        if (kinds[i].origin == EVENT_PROBE ? g_str_has_prefix(name, known) : strcmp(name, known) == 0)
            return &kinds[i];
    }
    return NULL;
}

char *event_names(enum event_origin origin)
{
    GString *names = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        if (kinds[i].origin == origin)
            g_string_append_printf(names, "%s%s", names->len ? ", " : "", kinds[i].event.name);
    }
    return g_string_free(names, FALSE);
}

static const struct imported_event *find_imported(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(imported_events); i++) {
        if (strcmp(name, imported_events[i].name) == 0)
            return &imported_events[i];
    }
    return NULL;
}

bool event_has_trait(const char *name, enum event_trait trait)
{
    const struct event_kind *kind = event_kind_find(name);
    const struct imported_event *imported = find_imported(name);
    return (kind ? kind->traits : imported ? imported->traits : 0) & trait;
}

const char *event_title(const char *name)
{
    const struct imported_event *imported = find_imported(name);
    if (imported)
        return imported->title;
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
    static const char *const names[LOSS_CAUSES] = {"map_full",  "map_busy",  "ring_full", "walk_failed",
                                                   "recursion", "throttled", "no_memory"};
    return names[cause];
}

const char *stop_reason_name(enum stop_reason reason)
{
    static const char *const names[] = {"no_rule",  "unsupported_rule", "wrong_rule",    "unreadable",
                                        "no_table", "generated_code",   "runtime_frame", "unknown_code",
                                        "32_bit",   "no_memory"};
    _Static_assert(G_N_ELEMENTS(names) == STOP_REASONS, "each has a name");
    return names[reason];
}

void event_add_shortfalls(struct event *sum, const struct event *part)
{
    sum->weighted |= part->weighted;
    for (enum loss_cause cause = 0; cause < LOSS_CAUSES; cause++)
        sum->lost[cause] = add_saturating(sum->lost[cause], part->lost[cause]);
    for (enum stop_reason reason = 0; reason < STOP_REASONS; reason++)
        sum->incomplete[reason] = add_saturating(sum->incomplete[reason], part->incomplete[reason]);
}
