#include "agent/routes/query_routes.h"

#include <inttypes.h>
#include <jansson.h>
#include <string.h>

#include "agent/http/patience.h"
#include "agent/routes/costs.h"
#include "agent/routes/overview.h"
#include "agent/source/comparison.h"
#include "base/notice.h"
#include "export/escape.h"
#include "export/findings.h"
#include "profile/views/selection.h"
#include "profile/views/tree.h"

#define JSON_TYPE "application/json"

enum {
    LARGEST_ANSWER_BYTES = 64 << 20,
    LONGEST_NOTICES_BYTES = 4096,
    SECONDS_FOR_SERVER = 60,
};

/* In a comparison the panel takes `value` for the left side, which is before. */
static bool write_grafana(const struct export_request *request, FILE *out, GError **error)
{
    AUTO(view) view = export_view(request, error);
    if (!view)
        return false;
    const struct graph_options *graph = &request->options->graph;
    g_autoptr(GArray) nodes = tree_nodes(view, graph->min_width_is_percent ? graph->min_width / 100 : 0);
    g_autoptr(GString) label = g_string_new(NULL);
    for (guint i = 0; i < nodes->len; i++) {
        const struct tree_node *node = &g_array_index(nodes, struct tree_node, i);
        escape_json(g_string_truncate(label, 0), node->name);
        fprintf(out, "%s{\"level\":%u,\"value\":%" PRId64 ",\"self\":%" PRId64 ",\"label\":%s",
                i ? ",\n" : "[", node->level, request->before ? node->other : node->value,
                request->before ? node->other_self : node->self, label->str);
        if (request->before)
            fprintf(out, ",\"valueRight\":%" PRId64 ",\"selfRight\":%" PRId64, node->value, node->self);
        fputc('}', out);
    }
    fputs("]\n", out);
    return true;
}

static const struct export_format grafana_format = {
    .name = "grafana",
    .content_type = JSON_TYPE,
    .holds_one_event = true,
    .shows_difference = true,
    .write = write_grafana,
};

/* What the page mounts: the viewer's data of the selection, and that of any baseline. */
static bool write_graph(const struct export_request *request, FILE *out, GError **error)
{
    const struct export_format *data = export_format_find("data", error);
    struct export_request side = *request;
    side.before = NULL;
    fputs("{\"selection\":", out);
    if (!data || !data->write(&side, out, error))
        return false;
    side.profile = request->before;
    fputs(side.profile ? ",\"baseline\":" : "", out);
    if (side.profile && !data->write(&side, out, error))
        return false;
    fputs("}\n", out);
    return true;
}

static const struct export_format graph_format = {
    .name = "graph",
    .content_type = JSON_TYPE,
    .holds_one_event = true,
    .shows_difference = true,
    .write = write_graph,
};

static ssize_t append_bounded(void *text, const char *bytes, size_t size)
{
    if (((GString *)text)->len + size > LARGEST_ANSWER_BYTES)
        return 0;
    g_string_append_len(text, bytes, (gssize)size);
    return (ssize_t)size;
}

static GBytes *write_bounded(const struct export_format *format, const struct export_request *request,
                             GError **error)
{
    g_autoptr(GString) text = g_string_new(NULL);
    FILE *out = fopencookie(text, "w", (cookie_io_functions_t){.write = append_bounded});
    if (!out) {
        error_set_errno(error, "cannot hold the answer");
        return NULL;
    }
    g_autoptr(GError) cause = NULL;
    bool written = export_write(format, request, out, &cause), fits = !ferror(out);
    if (fclose(out) == 0 && fits && written)
        return g_string_free_to_bytes(g_steal_pointer(&text));
    /* With the profile in hand, only what was asked of it can be wrong. */
    error_set(error, HEARTH_ERROR_USAGE, "%s",
              written ? "the answer is larger than 64 MiB; ask for /pprof, a shorter range or a label"
                      : cause->message);
    return NULL;
}

static bool shows_default(const struct export_format *format)
{
    return format->holds_one_event && !format->has_own_default_event;
}

static struct profile *load(const struct source *source, const char *event, struct source_query query,
                            const struct export_format *format, GError **error)
{
    char *const events[] = {(char *)event, NULL};
    query.events = event ? events : NULL;
    /* It has findings, which need as much again. */
    if (strcmp(format->name, "html") == 0)
        query.max_memory_bytes = MIN(query.max_memory_bytes, LARGEST_RESULT_BYTES / 2);
    query.default_event_only = !event && shows_default(format);
    struct profile *profile = source_profile(source, &query, error);
    if (profile)
        source->kind->tell_of_differences(source, &query, profile);
    return profile;
}

static struct profile *load_baseline(const struct source *source, const char *event,
                                     struct source_query query, const struct export_format *format,
                                     GPtrArray *notices, GError **error)
{
    guint first = notices->len;
    struct profile *profile = load(source, event, query, format, error);
    for (guint i = first; i < notices->len; i++) {
        g_autofree char *text = notices->pdata[i];
        notices->pdata[i] = g_strconcat("baseline: ", text, NULL);
    }
    return profile;
}

static GBytes *write_profile(const struct source *source, const struct query_request *asked,
                             const struct export_format *format, GString *sampled, GPtrArray *notices,
                             GError **error)
{
    AUTO(profile) profile = load(source, asked->event, asked->selection, format, error);
    if (!profile)
        return NULL;
    struct selection selection;
    g_autoptr(GError) cause = NULL;
    if (!selection_find(profile, asked->event, &selection, &cause)) {
        error_set(error, HEARTH_ERROR_USAGE, "%s", cause->message);
        return NULL;
    }
    g_autofree char *event = g_strdup(selection.event.name);
    size_t samples;
    profile_samples(profile, &samples);
    /* Only the selection's default event may have been read, and the baseline's own could be another. */
    const char *shown =
        !asked->event && asked->compares && samples && shows_default(format) ? event : asked->event;
    AUTO(profile)
    before = asked->compares ? load_baseline(source, shown, asked->baseline, format, notices, error) : NULL;
    if (asked->compares && !before)
        return NULL;
    if (asked->per_second &&
        !comparison_scale(source, event, (struct comparison_side){&asked->selection, profile},
                          (struct comparison_side){&asked->baseline, before}, error))
        return NULL;
    struct export_request request = {
        profile, shown, &asked->options, before, asked->normalize, source->text_folders};
    export_list_sampled(format, &request, sampled);
    return write_bounded(format, &request, error);
}

/* The rules need about as much memory as the profile, so that gets half of what a request may take. */
static GBytes *write_explanation(const struct source *source, const struct query_request *asked,
                                 GError **error)
{
    struct source_query query = asked->selection;
    query.max_memory_bytes = LARGEST_RESULT_BYTES / 2;
    struct source_history past = source_history(source, &query);
    AUTO(profile) profile = history_load(&past.history, error);
    if (!profile)
        return NULL;
    source->kind->tell_of_differences(source, &query, profile);
    g_autofree char *command = history_command(&past.history, profile);
    AUTO(explanation) explanation = explain(profile, command);
    GString *text = g_string_new(NULL);
    explanation_append_json(text, explanation);
    return g_string_free_to_bytes(g_string_append_c(text, '\n'));
}

static const struct route {
    const char *path;
    GBytes *(*write_json)(const struct source *source, const struct query_request *asked, GError **error);
    const struct export_format *format; /* with neither, it is the format of that name */
} routes[] = {
    {.path = "/folded"},
    {.path = "/svg"},
    {.path = "/pprof"},
    {.path = "/html"},
    {.path = "/top"},
    {.path = "/data"},
    {"/graph", .format = &graph_format},
    {"/grafana", .format = &grafana_format},
    {"/source", .write_json = overview_source},
    {"/timeline", .write_json = overview_timeline},
    {"/labels", .write_json = overview_labels},
    {"/costs", .write_json = costs_write},
    {"/explain", .write_json = write_explanation},
};

static const struct route *find_route(const char *path)
{
    for (size_t i = 0; i < G_N_ELEMENTS(routes); i++) {
        if (strcmp(path, routes[i].path) == 0)
            return &routes[i];
    }
    return NULL;
}

bool query_routes_has(const char *path)
{
    return find_route(path) != NULL;
}

/* Without a body after a failure. */
static struct http_answer make_answer(const struct source *source, const struct http_request *request,
                                      GPtrArray *notices, GError **error)
{
    struct http_answer answer = {.status = HTTP_OK, .content_type = JSON_TYPE};
    const struct route *route = find_route(request->path);
    AUTO(query_request) asked = query_request_parse(request, error);
    if (!asked)
        return answer;
    if (route->write_json) {
        answer.body = route->write_json(source, asked, error);
        return answer;
    }
    const struct export_format *format =
        route->format ? route->format : export_format_find(route->path + 1, error);
    if (!format)
        return answer;
    g_autoptr(GString) sampled = g_string_new(NULL);
    answer.body = write_profile(source, asked, format, sampled, notices, error);
    export_tell_of_sampling(answer.body ? sampled->str : "");
    answer.sampled_events = answer.body && sampled->len ? g_strescape(sampled->str, NULL) : NULL;
    answer.content_type = format->is_table && asked->options.json ? JSON_TYPE : format->content_type;
    answer.file_name = format->is_binary ? "hearth.pb.gz" : NULL;
    return answer;
}

/* Those that fit in a header. */
static char *list_notices(const GPtrArray *notices)
{
    g_autoptr(GString) list = g_string_new(NULL);
    for (guint i = 0; i < notices->len; i++) {
        json_auto_t *text = json_string(notices->pdata[i]);
        g_autofree char *quoted = json_dumps(text, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
        if (quoted && list->len + strlen(quoted) < LONGEST_NOTICES_BYTES && !strstr(list->str, quoted))
            g_string_append_printf(list, "%c%s", list->len ? ',' : '[', quoted);
    }
    return list->len ? g_strconcat(list->str, "]", NULL) : NULL;
}

static struct http_answer refuse(const struct source *source, const GError *error)
{
    if (source->cancel && *source->cancel)
        return http_answer_text(HTTP_GATEWAY_TIMEOUT,
                                "ClickHouse has not answered within %d s; ask again, or for less",
                                SECONDS_FOR_SERVER);
    return http_answer_text(error->code == HEARTH_ERROR_USAGE ? HTTP_BAD_REQUEST : HTTP_INTERNAL_ERROR, "%s",
                            error->message);
}

struct http_answer query_routes_answer(const struct source *source, const struct http_request *request)
{
    g_autoptr(GError) error = NULL;
    AUTO(patience)
    patience = source->kind->is_fleet ? patience_start(request->client_fd, SECONDS_FOR_SERVER, &error) : NULL;
    if (error)
        return refuse(source, error);
    struct source watched = *source;
    watched.cancel = patience ? patience_is_lost(patience) : NULL;
    g_autoptr(GPtrArray) notices = g_ptr_array_new_with_free_func(g_free);
    notice_divert(notices);
    struct http_answer answer = make_answer(&watched, request, notices, &error);
    notice_divert(NULL);
    if (!answer.body)
        answer = refuse(&watched, error);
    answer.notices = list_notices(notices);
    return answer;
}
