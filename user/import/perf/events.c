#include "import/perf/events.h"

#include "base/interner.h"
#include "import/format.h"

enum {
    MAX_EVENTS = 4096,
    MAX_NAME_BYTES = 256,
};

struct perf_events {
    struct interner *spellings; /* as perf writes them, numbered like `events` */
    GArray *events;             /* struct event, under their usual names */
    GStringChunk *names;
};

struct perf_events *perf_events_create(void)
{
    struct perf_events *events = g_new(struct perf_events, 1);
    *events = (struct perf_events){interner_create(), g_array_new(FALSE, FALSE, sizeof(struct event)),
                                   g_string_chunk_new(MAX_NAME_BYTES)};
    return events;
}

void perf_events_destroy(struct perf_events *events)
{
    if (!events)
        return;
    interner_destroy(events->spellings);
    g_array_unref(events->events);
    g_string_chunk_free(events->names);
    g_free(events);
}

/* "cpu/cycles/P" and "cycles:uppp" are both "cycles". */
static struct substring plain_event_name(struct substring name)
{
    const char *colon = substring_last(name, ':');
    struct substring modifiers =
        colon ? substring_between(colon + 1, substring_end(name)) : substring_of("-");
    while (modifiers.length && substring_first(substring_of("ukhpPGHISDWeb"), modifiers.text[0]))
        modifiers = substring_between(modifiers.text + 1, substring_end(modifiers));
    if (colon && !modifiers.length)
        name = substring_between(name.text, colon);
    struct substring inner = name;
    bool of_cpu = substring_take_prefix(&inner, "cpu/");
    inner = substring_take_field(&inner, '/');
    if (of_cpu)
        return substring_first(inner, '=') ? name : inner;
    /* Terms such as cpu-clock/freq=99/ follow the event's name; any other first part is a PMU's. */
    return substring_ends(inner, "-clock") || substring_is(inner, "cycles") ? inner : name;
}

static char *usual_event_name(struct substring plain)
{
    static const char *const names[][2] = {
        {"", "cpu"},
        {"cpu-clock", "cpu"},
        {"task-clock", "cpu"},
        {"cpu-cycles", "cycles"},
        {"page-faults", "faults"},
        {"context-switches", "switches"},
        {"cs", "switches"},
        {"cache-misses", "llc-misses"},
        {"offcpu-time", "offcpu"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        if (substring_is(plain, names[i][0]))
            return g_strdup(names[i][1]);
    }
    return g_strdup_printf("%s%.*s", substring_first(plain, ':') ? "tracepoint:" : "", (int)plain.length,
                           plain.text);
}

/* A clock's period is time. Any other event's period is how many of it the sample stands for. */
static struct event describe(struct perf_events *events, const struct perf_header *header)
{
    g_autofree char *usual =
        usual_event_name(header->event.length ? plain_event_name(header->event) : substring_of(""));
    struct event event = event_describe(g_string_chunk_insert_const(events->names, usual));
    bool counts_time =
        header->event.length && header->period > 0 && (event.measures & MEASURE_BIT(MEASURE_TIME));
    event.measures = MEASURE_BIT(MEASURE_COUNT) | (counts_time ? MEASURE_BIT(MEASURE_TIME) : 0);
    if (!counts_time)
        event.default_measure = MEASURE_COUNT;
    else if (event.default_measure == MEASURE_COUNT)
        event.period = header->period;
    if (header->period < 0 && !g_str_has_prefix(usual, "tracepoint:"))
        event.count_unit = "samples";
    else if (!event_kind_find(usual))
        event.count_unit = "events";
    return event;
}

bool perf_events_weigh(struct perf_events *events, const struct perf_header *header, struct sample *sample,
                       GError **error)
{
    sample->event =
        interner_add(events->spellings, header->event.text, MIN(header->event.length, MAX_NAME_BYTES));
    if (sample->event >= MAX_EVENTS)
        return fail(error, "there are more events than the limit of %d", MAX_EVENTS);
    if (sample->event == events->events->len) {
        struct event event = describe(events, header);
        g_array_append_val(events->events, event);
    }
    bool counts_time =
        g_array_index(events->events, struct event, sample->event).measures & MEASURE_BIT(MEASURE_TIME);
    sample->values[MEASURE_COUNT] = counts_time || !header->event.length ? 1 : MAX(header->period, 1);
    sample->values[MEASURE_TIME] = counts_time ? MAX(header->period, 0) : 0;
    return true;
}

/* As when a file has both cycles:u and cycles:k. */
static bool shares_name(const struct perf_events *events, guint index)
{
    const struct event *all = (const struct event *)events->events->data;
    for (guint i = 0; i < events->events->len; i++) {
        if (i != index && all[i].name == all[index].name)
            return true;
    }
    return false;
}

void perf_events_add_to(const struct perf_events *events, const char *wanted, struct profile *profile)
{
    for (guint i = 0; i < events->events->len; i++) {
        struct event event = g_array_index(events->events, struct event, i);
        struct substring spelling;
        spelling.text = interner_get(events->spellings, i, &spelling.length);
        if (spelling.length && (shares_name(events, i) || g_strcmp0(spelling.text, wanted) == 0))
            event.name = spelling.text;
        else if (spelling.length && wanted && substring_is(plain_event_name(spelling), wanted))
            event.name = wanted;
        /* Samples know their event by its number, so two must never become one. */
        g_autoptr(GString) name = g_string_new(event.name);
        for (event.name = name->str; profile_add_event(profile, &event) != i; event.name = name->str)
            g_string_append_printf(name, "#%u", i + 1);
    }
}
