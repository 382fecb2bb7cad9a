#include "agent/routes/store_routes.h"

#include <inttypes.h>
#include <string.h>

#include "agent/routes/overview.h"
#include "export/escape.h"
#include "export/findings.h"
#include "profile/analysis/history.h"
#include "profile/views/selection.h"
#include "profile/views/tree.h"

#define JSON_TYPE "application/json"

enum {
    LARGEST_ANSWER_BYTES = 64 << 20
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

static struct profile *load(const char *directory, const struct store_request *store_request,
                            struct time_range range, const struct export_format *format, GError **error)
{
    char *const events[] = {(char *)store_request->event, NULL};
    struct store_query query = store_request_query(store_request, range);
    query.events = store_request->event ? events : NULL;
    /* It has findings, which need as much again. */
    if (strcmp(format->name, "html") == 0)
        query.max_memory_bytes = MIN(query.max_memory_bytes, LARGEST_RESULT_BYTES / 2);
    query.default_event_only =
        !store_request->event && format->holds_one_event && !format->has_own_default_event;
    return store_query(directory, &query, error);
}

static GBytes *write_profile(const char *directory, const struct store_request *store_request,
                             const struct export_format *format, GString *sampled, GError **error)
{
    AUTO(profile) profile = load(directory, store_request, store_request->range, format, error);
    AUTO(profile)
    before = profile && store_request->compares
                 ? load(directory, store_request, store_request->before, format, error)
                 : NULL;
    if (!profile || (store_request->compares && !before))
        return NULL;
    struct selection selection;
    g_autoptr(GError) cause = NULL;
    if (!selection_find(profile, store_request->event, &selection, &cause)) {
        error_set(error, HEARTH_ERROR_USAGE, "%s", cause->message);
        return NULL;
    }
    struct export_request request = {profile, store_request->event, &store_request->options, before,
                                     store_request->normalize};
    export_list_sampled(format, &request, sampled);
    return write_bounded(format, &request, error);
}

static struct profile *query_store(const struct history *history, int64_t from_unix_ns, int64_t to_unix_ns,
                                   char *const *events, GError **error)
{
    struct store_query query = {from_unix_ns, to_unix_ns, events, history->where,
                                .max_memory_bytes = LARGEST_RESULT_BYTES / 2};
    return store_query(history->location, &query, error);
}

/* The rules need about as much memory as the profile, so that gets half of what a request may take. */
static GBytes *write_explanation(const char *directory, const struct store_request *store_request,
                                 GError **error)
{
    struct history history = {query_store,
                              "--store",
                              directory,
                              store_request->range.from_unix_ns,
                              store_request->range.to_unix_ns,
                              store_request->labels.where};
    AUTO(profile) profile = history_load(&history, error);
    if (!profile)
        return NULL;
    g_autofree char *source = history_command(&history, profile);
    AUTO(explanation) explanation = explain(profile, source);
    GString *text = g_string_new(NULL);
    explanation_append_json(text, explanation);
    return g_string_free_to_bytes(g_string_append_c(text, '\n'));
}

static struct http_answer make_answer(const char *directory, const char *name,
                                      const struct store_request *store_request, GError **error)
{
    struct http_answer answer = {.status = HTTP_OK, .content_type = JSON_TYPE};
    if (strcmp(name, "timeline") == 0) {
        answer.body = overview_timeline(directory, store_request, error);
    } else if (strcmp(name, "labels") == 0) {
        answer.body = overview_labels(directory, store_request, error);
    } else if (strcmp(name, "explain") == 0) {
        answer.body = write_explanation(directory, store_request, error);
    } else {
        const struct export_format *format =
            strcmp(name, "grafana") == 0 ? &grafana_format : export_format_find(name, error);
        if (!format)
            return answer;
        g_autoptr(GString) sampled = g_string_new(NULL);
        answer.body = write_profile(directory, store_request, format, sampled, error);
        answer.sampled_events = answer.body && sampled->len ? g_strescape(sampled->str, NULL) : NULL;
        answer.content_type =
            format->is_table && store_request->options.json ? JSON_TYPE : format->content_type;
        answer.file_name = format->is_binary ? "hearth.pb.gz" : NULL;
    }
    return answer;
}

bool store_routes_has(const char *path)
{
    static const char *const paths[] = {"/folded",  "/svg",      "/pprof",  "/html",    "/top", "/data",
                                        "/grafana", "/timeline", "/labels", "/explain", NULL};
    return g_strv_contains(paths, path);
}

struct http_answer store_routes_answer(const char *store_directory, const struct http_request *request)
{
    g_autoptr(GError) error = NULL;
    AUTO(store_request) store_request = store_request_parse(request, &error);
    if (store_request) {
        struct http_answer answer = make_answer(store_directory, request->path + 1, store_request, &error);
        if (answer.body)
            return answer;
    }
    return http_answer_text(error->code == HEARTH_ERROR_USAGE ? HTTP_BAD_REQUEST : HTTP_INTERNAL_ERROR, "%s",
                            error->message);
}
