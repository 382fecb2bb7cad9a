#include "export/export.h"

#include <stdlib.h>
#include <string.h>

#include "base/notice.h"
#include "export/methods.h"
#include "export/pprof.h"
#include "export/writers.h"
#include "profile/views/selection.h"

static bool write_pprof(const struct export_request *request, FILE *out, G_GNUC_UNUSED GError **error)
{
    struct pprof_options options = {.default_event = request->event};
    const char *measure = request->options->view.measure;
    options.has_default_measure = measure && measure_from_name(measure, &options.default_measure);
    pprof_write(request->profile, &options, out);
    return true;
}

static bool write_methods(const struct export_request *request, FILE *out, GError **error)
{
    return export_top_methods(request->profile, request->options, out, error);
}

#define PLAIN_TEXT "text/plain; charset=utf-8"

static const struct export_format formats[] = {
    {"folded", ".folded", PLAIN_TEXT, .holds_one_event = true, .shows_difference = true,
     .write = folded_write},
    {"svg", ".svg", "image/svg+xml", .holds_one_event = true, .shows_difference = true, .write = svg_write},
    {"html", ".html", "text/html; charset=utf-8", .shows_difference = true, .write = html_write},
    {"pprof", ".pb.gz", "application/octet-stream", .is_binary = true, .write = write_pprof},
    {"trace", ".trace.json", "application/json", .write = trace_write},
    {"top", NULL, PLAIN_TEXT, .holds_one_event = true, .is_table = true, .shows_difference = true,
     .write = top_table_write},
    {"source", NULL, PLAIN_TEXT, .holds_one_event = true, .is_table = true, .shows_difference = true,
     .write = line_table_write},
    {"methods", NULL, PLAIN_TEXT, .is_table = true, .write = write_methods},
    {"waiters", NULL, PLAIN_TEXT, .holds_one_event = true, .has_own_default_event = true, .is_table = true,
     .write = waiters_write},
    {"waits", NULL, PLAIN_TEXT, .is_table = true, .brief_rows = 7, .write = waits_write},
    {"data", NULL, "application/json", .write = viewer_data_write},
};

const struct export_format *export_format_find(const char *name, GError **error)
{
    g_autoptr(GString) names = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
        if (strcmp(name, formats[i].name) == 0)
            return &formats[i];
        g_string_append_printf(names, "%s%s", i ? ", " : "", formats[i].name);
    }
    error_set(error, HEARTH_ERROR_USAGE, "'%s' is not a format; choose one of %s", name, names->str);
    return NULL;
}

const struct export_format *export_format_of_path(const char *path)
{
    g_autofree char *lower = g_ascii_strdown(path, -1);
    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
        if (formats[i].extension && g_str_has_suffix(lower, formats[i].extension))
            return &formats[i];
    }
    return NULL;
}

struct view *export_view(const struct export_request *request, GError **error)
{
    const struct view_options *options = &request->options->view;
    if (!request->before)
        return view_create(request->profile, request->event, options, error);
    return view_create_difference(request->before, request->profile, request->event, options,
                                  request->normalize, error);
}

static const char *default_event(const struct export_request *request)
{
    struct selection selection;
    if (request->before)
        return selection_shared_default(request->before, request->profile, NULL);
    return selection_find(request->profile, NULL, &selection, NULL) ? selection.event.name : NULL;
}

static bool is_sampled(const struct profile *profile, const char *event)
{
    struct selection selection;
    return profile && event && selection_find(profile, event, &selection, NULL) && selection.event.weighted;
}

static void list_if_sampled(const struct export_request *request, const char *event, GString *list)
{
    g_auto(GStrv) listed = g_strsplit(list->str, ", ", -1);
    if ((is_sampled(request->profile, event) || is_sampled(request->before, event)) &&
        !g_strv_contains((const char *const *)listed, event))
        g_string_append_printf(list, "%s%s", list->len ? ", " : "", event);
}

void export_list_sampled(const struct export_format *format, const struct export_request *request,
                         GString *list)
{
    if (format->holds_one_event)
        list_if_sampled(request, request->event ? request->event : default_event(request), list);
    for (event_id id = 0; !format->holds_one_event && id < profile_event_count(request->profile); id++)
        list_if_sampled(request, profile_event(request->profile, id)->name, list);
}

void export_tell_of_sampling(const char *list)
{
    if (*list)
        notice("sampled: %s; the figures of single stacks are estimates", list);
}

bool export_write(const struct export_format *format, const struct export_request *request, FILE *out,
                  GError **error)
{
    if (request->before && !format->shows_difference)
        return fail_usage(error, "the format %s cannot show a difference", format->name);
    const struct export_options *options = request->options;
    if (filter_keeps_all(&options->filter))
        return format->write(request, out, error);
    AUTO(profile) profile = filter_apply(&options->filter, request->profile, &options->view.naming);
    AUTO(profile)
    before = request->before ? filter_apply(&options->filter, request->before, &options->view.naming) : NULL;
    struct export_request filtered = *request;
    filtered.profile = profile;
    filtered.before = before;
    /* A filter that empties the default event must not make another the default. */
    const char *usual = request->event || format->has_own_default_event ? NULL : default_event(request);
    if (usual && g_strcmp0(usual, default_event(&filtered)) != 0)
        filtered.event = usual;
    return format->write(&filtered, out, error);
}

GBytes *export_to_bytes(const struct export_format *format, const struct export_request *request,
                        GError **error)
{
    char *data = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&data, &size);
    bool written = out && export_write(format, request, out, error);
    bool kept = out && !ferror(out);
    kept = out && fclose(out) == 0 && kept;
    if (written && kept)
        return g_bytes_new_with_free_func(data, size, free, data);
    if (written || !out)
        error_set_errno(error, "cannot hold the output in memory");
    free(data);
    return NULL;
}
