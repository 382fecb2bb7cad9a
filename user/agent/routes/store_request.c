#include "agent/routes/store_request.h"

#include <string.h>

#include "base/clock.h"
#include "base/units.h"

static int64_t *time_named(struct store_request *store_request, const char *name)
{
    const struct {
        const char *name;
        int64_t *field;
    } times[] = {
        {"from", &store_request->range.from_unix_ns},
        {"to", &store_request->range.to_unix_ns},
        {"before-from", &store_request->before.from_unix_ns},
        {"before-to", &store_request->before.to_unix_ns},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(times); i++) {
        if (strcmp(name, times[i].name) == 0)
            return times[i].field;
    }
    return NULL;
}

static bool takes_a_value(const char *name)
{
    for (size_t i = 0; export_option_at(i); i++) {
        if (strcmp(name, export_option_at(i)->name) == 0)
            return export_option_at(i)->argument != NULL;
    }
    return false;
}

static bool set_parameter(struct store_request *store_request, const char *name, const char *value,
                          int64_t now_unix_ns, GError **error)
{
    int64_t *time = time_named(store_request, name);
    if (!*name || (!*value && (time || strcmp(name, "event") == 0 || takes_a_value(name))))
        return true;
    if (time) {
        /* The + of a time zone arrives as a space unless it was escaped. */
        g_autofree char *text = g_strdelimit(g_strdup(value), " ", '+');
        store_request->compares |= g_str_has_prefix(name, "before-");
        return parse_time(text, now_unix_ns, time, error);
    }
    if (strcmp(name, "event") == 0)
        store_request->event = value;
    else if (strcmp(name, "normalize") == 0)
        store_request->normalize = strcmp(value, "0") != 0 && strcmp(value, "false") != 0;
    else if (strcmp(name, "where") == 0)
        return filter_add_where(&store_request->labels, value, error);
    else if (strcmp(name, "include") == 0 || strcmp(name, "exclude") == 0)
        return fail_usage(error, "%s is only for 'hearth query', since a pattern can take any time to match",
                          name);
    else
        return export_options_set(&store_request->options, name, value, error);
    return true;
}

struct store_request *store_request_parse(const struct http_request *request, GError **error)
{
    AUTO(store_request) store_request = g_new0(struct store_request, 1);
    store_request->range = store_request->before = (struct time_range){INT64_MIN, INT64_MAX};
    int64_t now_unix_ns = clock_unix_ns();
    for (size_t i = 0; i < request->parameter_count; i++) {
        if (!set_parameter(store_request, request->parameters[i].name, request->parameters[i].value,
                           now_unix_ns, error))
            return NULL;
    }
    if (store_request->range.from_unix_ns > store_request->range.to_unix_ns ||
        store_request->before.from_unix_ns > store_request->before.to_unix_ns) {
        error_set(error, HEARTH_ERROR_USAGE, "the range ends before it starts");
        return NULL;
    }
    return g_steal_pointer(&store_request);
}

void store_request_destroy(struct store_request *store_request)
{
    if (!store_request)
        return;
    export_options_clear(&store_request->options);
    filter_clear(&store_request->labels);
    g_free(store_request);
}

struct store_query store_request_query(const struct store_request *store_request, struct time_range range)
{
    return (struct store_query){
        .from_unix_ns = range.from_unix_ns,
        .to_unix_ns = range.to_unix_ns,
        .where = store_request->labels.where,
        .max_memory_bytes = LARGEST_RESULT_BYTES / (store_request->compares ? 2 : 1),
    };
}
