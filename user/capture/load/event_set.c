#include "capture/load/event_set.h"

#include <string.h>

#include "base/notice.h"
#include "capture/capture.h"
#include "capture/load/event_source.h"

char **event_set_split_probe(const char *name)
{
    g_auto(GStrv) parts = g_strsplit(strchr(name, ':') + 1, ":", 2);
    return g_strv_length(parts) == 2 && *parts[0] && *parts[1] ? g_steal_pointer(&parts) : NULL;
}

bool event_set_check_name(const char *name, GError **error)
{
    const struct event_kind *kind = event_kind_find(name);
    if (kind && kind->origin == EVENT_PROBE) {
        g_auto(GStrv) parts = event_set_split_probe(name);
        return parts ||
               fail_usage(error, "'%s' lacks a part; write tracepoint:CATEGORY:NAME or uprobe:FILE:SYMBOL",
                          name);
    }
    if (strcmp(name, "all") == 0 || (kind && kind->origin != EVENT_FROM_ELSEWHERE))
        return true;
    g_autofree char *recorded = event_names(EVENT_RECORDED), *combined = event_names(EVENT_COMBINED);
    return fail_usage(
        error,
        "unknown event '%s'; the events are %s, %s, all, tracepoint:CATEGORY:NAME and uprobe:FILE:SYMBOL",
        name, recorded, combined);
}

static bool check_tracepoints(const struct machine *machine, enum event_code code, const char *name,
                              GError **error)
{
    for (const struct source_program *row = event_source_of(code)->programs; row->name; row++) {
        if (row->events & EVENT_BIT(code) && row->essential &&
            !machine_has_tracepoint(machine, row->essential))
            return fail(error, "%s needs the tracepoint %s, and this kernel was built without it", name,
                        row->essential);
    }
    return true;
}

static bool add(struct event_set *event_set, const struct machine *machine, enum event_code code,
                const char *name, GError **error)
{
    if (event_set_has(event_set, code))
        return true;
    const struct event_source *source = event_source_of(code);
    struct chosen_event event = {.name = g_strdup(name)};
    if (!check_tracepoints(machine, code, name, error) ||
        (source->resolve && !source->resolve(&event, code, machine, error))) {
        g_free(event.name);
        g_free(event.probe);
        return false;
    }
    event_set->events[code] = event;
    event_set->names[__builtin_popcountll(event_set->codes)] = event.name;
    event_set->codes |= EVENT_BIT(code);
    return true;
}

static void add_all(struct event_set *event_set, const struct machine *machine)
{
    g_autoptr(GString) counters = g_string_new(NULL);
    size_t count;
    const struct event_kind *kinds = event_kinds(&count);
    for (const struct event_kind *kind = kinds; kind < kinds + count; kind++) {
        g_autoptr(GError) error = NULL;
        if (kind->origin != EVENT_RECORDED || kind->traits & EVENT_NEEDS_PROBES ||
            add(event_set, machine, kind->code, kind->event.name, &error))
            continue;
        if (kind->traits & EVENT_IS_COUNTER)
            g_string_append_printf(counters, "%s%s", counters->len ? ", " : "", kind->event.name);
        else
            notice("skipping an event: %s", error->message);
    }
    if (counters->len)
        notice("skipping %s: this machine has no hardware counter for them; virtual machines often have none",
               counters->str);
}

static bool add_probe(struct event_set *event_set, const struct machine *machine, const char *name,
                      GError **error)
{
    const struct event_kind *kind = event_kind_find(name);
    enum event_code code;
    if (event_set_find(event_set, name, &code))
        return true;
    for (code = kind->code; code < EVENT_CODES && event_source_of(code) == event_source_of(kind->code);
         code++) {
        if (!event_set_has(event_set, code))
            return add(event_set, machine, code, name, error);
    }
    return fail_usage(error, "a recording can have at most %u %.*ss", code - kind->code,
                      (int)strcspn(name, ":"), name);
}

static bool add_named(struct event_set *event_set, const struct machine *machine, const char *name,
                      GError **error)
{
    if (!event_set_check_name(name, error))
        return false;
    if (strcmp(name, "all") == 0) {
        add_all(event_set, machine);
        return true;
    }
    const struct event_kind *kind = event_kind_find(name);
    if (kind->origin == EVENT_PROBE)
        return add_probe(event_set, machine, name, error);
    if (kind->origin == EVENT_RECORDED)
        return add(event_set, machine, kind->code, name, error);
    const char *const *part = kind->parts;
    while (*part && add(event_set, machine, event_kind_find(*part)->code, *part, error))
        part++;
    return !*part;
}

struct event_set *event_set_create(const struct machine *machine, const char *const *names, GError **error)
{
    AUTO(event_set) event_set = g_new0(struct event_set, 1);
    for (; *names; names++) {
        if (!add_named(event_set, machine, *names, error))
            return NULL;
    }
    return g_steal_pointer(&event_set);
}

void event_set_destroy(struct event_set *event_set)
{
    for (size_t code = 0; event_set && code < EVENT_CODES; code++) {
        g_free(event_set->events[code].name);
        g_free(event_set->events[code].probe);
    }
    g_free(event_set);
}

bool event_set_find(const struct event_set *event_set, const char *name, enum event_code *code)
{
    for (*code = 0; *code < EVENT_CODES; ++*code) {
        if (g_strcmp0(event_set->events[*code].name, name) == 0)
            return true;
    }
    return false;
}

bool capture_check_event(struct machine **machine, const char *name, GError **error)
{
    if (!event_set_check_name(name, error) || (!*machine && !(*machine = machine_open(error))))
        return false;
    AUTO(event_set) event_set = event_set_create(*machine, (const char *const[]){name, NULL}, error);
    return event_set != NULL;
}
