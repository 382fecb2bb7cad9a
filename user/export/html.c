/* The interactive page: the viewer's style and scripts around the profile's data, in one file. */
#include "export/html.h"

#include <string.h>

#include "base/embed.h"
#include "export/escape.h"
#include "export/writers.h"
#include "profile/views/selection.h"

EMBED(viewer_style, "user/export/viewer/viewer.css");
EMBED(viewer_dom, "user/export/viewer/dom.js");
EMBED(viewer_format, "user/export/viewer/format.js");
EMBED(viewer_model, "user/export/viewer/model.js");
EMBED(viewer_state, "user/export/viewer/state.js");
EMBED(viewer_growth, "user/export/viewer/growth.js");
EMBED(viewer_rows, "user/export/viewer/rows.js");
EMBED(viewer_tree, "user/export/viewer/tree.js");
EMBED(viewer_totals, "user/export/viewer/totals.js");
EMBED(viewer_colors, "user/export/viewer/colors.js");
EMBED(viewer_scene, "user/export/viewer/scene.js");
EMBED(viewer_painter, "user/export/viewer/painter.js");
EMBED(viewer_chrome, "user/export/viewer/chrome.js");
EMBED(viewer_graph, "user/export/viewer/graph.js");
EMBED(viewer_table, "user/export/viewer/table.js");
EMBED(viewer_strip, "user/export/viewer/strip.js");
EMBED(viewer_toolbar, "user/export/viewer/toolbar.js");
EMBED(viewer_keys, "user/export/viewer/keys.js");
EMBED(viewer_mount, "user/export/viewer/mount.js");

/* The sources are modules, so that the linter and the type checker follow them. Without their `import` lines
 * and `export` keywords they join into one script, which a page opened from disk can run. */
static void write_module(const char *source, FILE *out)
{
    while (*source) {
        size_t length = strcspn(source, "\n");
        size_t skipped = g_str_has_prefix(source, "export ") ? strlen("export ") : 0;
        if (!g_str_has_prefix(source, "import "))
            fprintf(out, "%.*s\n", (int)(length - skipped), source + skipped);
        source += length + (source[length] == '\n');
    }
}

void html_write_script(FILE *out)
{
    /* Each comes after those that it imports. */
    const char *const modules[] = {viewer_dom,     viewer_format, viewer_model,  viewer_state,  viewer_growth,
                                   viewer_rows,    viewer_tree,   viewer_totals, viewer_colors, viewer_scene,
                                   viewer_painter, viewer_chrome, viewer_graph,  viewer_table,  viewer_strip,
                                   viewer_toolbar, viewer_keys,   viewer_mount};
    /* In a strict block, a name that two modules declare is an error and not a silent replacement. */
    fputs("\"use strict\";\n{\n", out);
    for (size_t i = 0; i < G_N_ELEMENTS(modules); i++)
        write_module(modules[i], out);
    fputs("globalThis.hearth = { mount, mountPage, el, formatValue };\n}\n", out);
}

void html_write_style(FILE *out)
{
    fputs(viewer_style, out);
}

static void write_head(const struct export_request *request, FILE *out)
{
    const struct profile *profile = request->profile;
    const char *title = request->options->graph.title;
    title = title ? title : profile_label(profile, profile_facts(profile), "command");
    g_autoptr(GString) head = g_string_new(
        "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
        "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
        "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; script-src "
        "'unsafe-inline'; "
        "style-src 'unsafe-inline'; img-src data:\">\n<link rel=\"icon\" href=\"data:,\">\n<title>");
    escape_markup(head, title ? title : "Profile");
    writer_flush(g_string_append(head, " - hearth</title>\n<style>\n"), out);
    html_write_style(out);
    fputs("</style>\n</head>\n", out);
}

static bool write_data(const char *id, const struct export_request *request, FILE *out, GError **error)
{
    fprintf(out, "<script type=\"application/json\" id=\"%s\">", id);
    bool written = viewer_data_write(request, out, error);
    fputs("</script>\n", out);
    return written;
}

/* Without an event, the measure is for those tabs that have it. */
static bool check_event_and_measure(const struct export_request *request, GError **error)
{
    struct selection selection;
    enum measure measure;
    return selection_find(request->profile, request->event, &selection, error) &&
           (!request->event ||
            selection_measure(&selection.event, request->options->view.measure, &measure, error));
}

bool html_write(const struct export_request *request, FILE *out, GError **error)
{
    struct export_request after = *request;
    if (request->before && !after.event &&
        !(after.event = selection_shared_default(request->before, request->profile, error)))
        return false;
    struct export_request before = after;
    before.profile = request->before;
    if (!check_event_and_measure(&after, error) ||
        (before.profile && !check_event_and_measure(&before, error)))
        return false;

    write_head(request, out);
    fputs("<body>\n<noscript>This page needs JavaScript. hearth's SVG output does not.</noscript>\n", out);
    if (!write_data("profile", &after, out, error) ||
        (before.profile && !write_data("before", &before, out, error)))
        return false;
    fputs("<script>\n", out);
    html_write_script(out);
    fputs("globalThis.viewer = hearth.mountPage();\n</script>\n</body>\n</html>\n", out);
    return true;
}
