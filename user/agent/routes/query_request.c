#include "agent/routes/query_request.h"

#include <string.h>

#include "agent/source/comparison.h"
#include "base/clock.h"
#include "base/units.h"

/* What has been read of the parameters. */
struct parser {
    struct query_request *asked;
    int64_t now_unix_ns;
    const char *rest_key;
    bool has_baseline_range, says_per_second;
};

static int64_t *time_named(struct query_request *asked, const char *name)
{
    const struct {
        const char *name;
        int64_t *field;
    } times[] = {
        {"from", &asked->selection.from_unix_ns},
        {"to", &asked->selection.to_unix_ns},
        {"before-from", &asked->baseline.from_unix_ns},
        {"before-to", &asked->baseline.to_unix_ns},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(times); i++) {
        if (strcmp(name, times[i].name) == 0)
            return times[i].field;
    }
    return NULL;
}

static const char **text_named(struct parser *parser, const char *name)
{
    if (strcmp(name, "event") == 0)
        return &parser->asked->event;
    if (strcmp(name, "by") == 0)
        return &parser->asked->by;
    return strcmp(name, "rest") == 0 ? &parser->rest_key : NULL;
}

static bool takes_a_value(const char *name)
{
    for (size_t i = 0; export_option_at(i); i++) {
        if (strcmp(name, export_option_at(i)->name) == 0)
            return export_option_at(i)->argument != NULL;
    }
    return false;
}

static bool is_on(const char *value)
{
    return strcmp(value, "0") != 0 && strcmp(value, "false") != 0;
}

/* Its + arrives as a space unless it was escaped. A space may also stand between the date and the time. */
static char *mend_time_zone(const char *text)
{
    char *mended = g_strdup(text), *date_end = strpbrk(mended, "Tt ");
    if (date_end)
        g_strdelimit(date_end + 1, " ", '+');
    return mended;
}

static bool set_parameter(struct parser *parser, const char *name, const char *value, GError **error)
{
    struct query_request *asked = parser->asked;
    int64_t *time = time_named(asked, name);
    const char **text = text_named(parser, name);
    if (!*name || (!*value && (time || text || takes_a_value(name))))
        return true;
    if (time) {
        g_autofree char *mended = mend_time_zone(value);
        parser->has_baseline_range |= g_str_has_prefix(name, "before-");
        return parse_time(mended, parser->now_unix_ns, time, error);
    }
    parser->says_per_second |= strcmp(name, "per-second") == 0;
    if (text)
        *text = value;
    else if (strcmp(name, "normalize") == 0)
        asked->normalize = is_on(value);
    else if (strcmp(name, "per-second") == 0)
        asked->per_second = is_on(value);
    else if (strcmp(name, "where") == 0)
        return filter_add_where(&asked->labels, value, error);
    else if (strcmp(name, "before-where") == 0)
        return filter_add_where(&asked->baseline_labels, value, error);
    else if (strcmp(name, "include") == 0 || strcmp(name, "exclude") == 0)
        return fail_usage(error, "%s is only for 'hearth query', since a pattern can take any time to match",
                          name);
    else
        return export_options_set(&asked->options, name, value, error);
    return true;
}

/* The baseline is the selection, but for what the parameters say of it. */
static bool finish_queries(const struct parser *parser, GError **error)
{
    struct query_request *asked = parser->asked;
    g_autoptr(GPtrArray) replacements = g_steal_pointer(&asked->baseline_labels.where);
    bool differs_in_labels = replacements || parser->rest_key;
    asked->compares = parser->has_baseline_range || differs_in_labels;
    asked->per_second = asked->compares && (parser->says_per_second ? asked->per_second : differs_in_labels);
    asked->baseline_labels.where =
        comparison_where(asked->labels.where, replacements, parser->rest_key, error);
    if (!asked->baseline_labels.where)
        return false;
    asked->selection.where = asked->labels.where;
    if (asked->labels.where && !differs_in_labels)
        asked->options.applied_where = g_ptr_array_ref(asked->labels.where);
    asked->selection.max_memory_bytes = LARGEST_RESULT_BYTES / (asked->compares ? 2 : 1);
    asked->selection.keeps_pids = asked->options.view.naming.pids;
    asked->selection.keeps_threads = asked->options.view.naming.threads;
    struct source_query baseline = asked->selection;
    baseline.where = asked->baseline_labels.where;
    if (parser->has_baseline_range) {
        baseline.from_unix_ns = asked->baseline.from_unix_ns;
        baseline.to_unix_ns = asked->baseline.to_unix_ns;
    }
    asked->baseline = baseline;
    return (asked->selection.from_unix_ns <= asked->selection.to_unix_ns &&
            baseline.from_unix_ns <= baseline.to_unix_ns) ||
           fail_usage(error, "the range ends before it starts");
}

struct query_request *query_request_parse(const struct http_request *request, GError **error)
{
    AUTO(query_request) asked = g_new0(struct query_request, 1);
    asked->selection = asked->baseline =
        (struct source_query){.from_unix_ns = INT64_MIN, .to_unix_ns = INT64_MAX};
    struct parser parser = {asked, .now_unix_ns = clock_unix_ns()};
    for (size_t i = 0; i < request->parameter_count; i++) {
        if (!set_parameter(&parser, request->parameters[i].name, request->parameters[i].value, error))
            return NULL;
    }
    return finish_queries(&parser, error) ? g_steal_pointer(&asked) : NULL;
}

void query_request_destroy(struct query_request *asked)
{
    if (!asked)
        return;
    export_options_clear(&asked->options);
    filter_clear(&asked->labels);
    filter_clear(&asked->baseline_labels);
    g_free(asked);
}
