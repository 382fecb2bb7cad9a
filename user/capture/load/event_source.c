#include "capture/load/event_source.h"

#define SOURCE_AT_CODE(code, source, ...) [EVENT_##code] = &(source),
static const struct event_source *const sources[] = {
    EVENT_TABLE(SOURCE_AT_CODE, SOURCE_AT_CODE, EVENT_ROW_IGNORED, EVENT_ROW_IGNORED)};

const struct event_source *event_source_of(enum event_code code)
{
    if (code >= EVENT_FIRST_UPROBE)
        return sources[EVENT_FIRST_UPROBE];
    return sources[MIN(code, EVENT_FIRST_TRACEPOINT)];
}

uint64_t event_source_events(const struct event_source *source)
{
    uint64_t events = 0;
    for (enum event_code code = 0; code < EVENT_CODES; code++)
        events |= event_source_of(code) == source ? EVENT_BIT(code) : 0;
    return events;
}

struct source_list event_sources_of(uint64_t events)
{
    struct source_list list = {0};
    for (enum event_code code = 0; code < EVENT_CODES; code++) {
        const struct event_source **place = list.sources;
        while (*place && *place != event_source_of(code))
            place++;
        if (events & EVENT_BIT(code))
            *place = event_source_of(code);
    }
    return list;
}

uint64_t event_sources_probed(uint64_t events, const struct capture_options *options)
{
    uint64_t probed = 0;
    for (const char *const *name = options->events; *name; name++) {
        const struct event_kind *kind = event_kind_find(*name);
        if (!kind || kind->origin != EVENT_RECORDED)
            continue;
        const struct event_source *source = event_source_of(kind->code);
        if (source->find_sites && !(options->continuous && source->paces_itself))
            probed |= EVENT_BIT(kind->code);
    }
    /* It shares its source with pause, and is only ever read. */
    return events & probed & ~EVENT_BIT(EVENT_HEAP);
}
