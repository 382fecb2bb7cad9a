/* The interactive page: the viewer's style and scripts around the profile's data, in one file. */
#include "export/html.h"

#include "base/embed.h"
#include "export/escape.h"
#include "export/findings.h"
#include "export/viewer_text.h"
#include "export/writers.h"
#include "profile/views/selection.h"

EMBED(viewer_style, "user/export/viewer/viewer.css");
EMBED(viewer_lines_style, "user/export/viewer/lines/lines.css");
EMBED(viewer_timeline_style, "user/export/viewer/timeline/timeline.css");

/* Each comes after those that it imports. */
#define MODULES(ROW)                                                                                         \
    ROW(dom, "dom")                                                                                          \
    ROW(format, "format")                                                                                    \
    ROW(packed, "packed")                                                                                    \
    ROW(search, "search")                                                                                    \
    ROW(labels, "labels")                                                                                    \
    ROW(names, "names")                                                                                      \
    ROW(span, "timeline/span")                                                                               \
    ROW(slice, "timeline/slice")                                                                             \
    ROW(lanes, "timeline/lanes")                                                                             \
    ROW(model, "model")                                                                                      \
    ROW(state, "state")                                                                                      \
    ROW(address, "address")                                                                                  \
    ROW(growth, "growth")                                                                                    \
    ROW(pools, "pools")                                                                                      \
    ROW(normalize, "normalize")                                                                              \
    ROW(rows, "rows")                                                                                        \
    ROW(totals, "totals")                                                                                    \
    ROW(tree, "tree")                                                                                        \
    ROW(plumbing, "plumbing")                                                                                \
    ROW(drawing, "drawing")                                                                                  \
    ROW(zoom, "zoom")                                                                                        \
    ROW(matches, "matches")                                                                                  \
    ROW(colors, "colors")                                                                                    \
    ROW(longest, "timeline/longest")                                                                         \
    ROW(stage, "timeline/stage")                                                                             \
    ROW(stretch, "timeline/stretch")                                                                         \
    ROW(scene, "scene")                                                                                      \
    ROW(painter, "painter")                                                                                  \
    ROW(chrome, "chrome")                                                                                    \
    ROW(graph, "graph")                                                                                      \
    ROW(coverage, "coverage")                                                                                \
    ROW(columns, "columns")                                                                                  \
    ROW(calls, "calls")                                                                                      \
    ROW(table, "table")                                                                                      \
    ROW(listing, "lines/listing")                                                                            \
    ROW(pane, "lines/pane")                                                                                  \
    ROW(strip, "strip")                                                                                      \
    ROW(toolbar, "toolbar")                                                                                  \
    ROW(findings, "findings")                                                                                \
    ROW(lane_painter, "timeline/lane_painter")                                                               \
    ROW(ruler, "timeline/ruler")                                                                             \
    ROW(chart, "timeline/chart")                                                                             \
    ROW(details, "timeline/details")                                                                         \
    ROW(tab, "timeline/tab")                                                                                 \
    ROW(moves, "timeline/moves")                                                                             \
    ROW(keys, "keys")                                                                                        \
    ROW(mount, "mount")
#define EMBED_MODULE(name, path) EMBED(viewer_##name##_js, "user/export/viewer/" path ".js");
#define LIST_MODULE(name, path) viewer_##name##_js,
MODULES(EMBED_MODULE)

void html_write_script(FILE *out)
{
    static const char exports[] = "globalThis.hearth = { mount, mountPage, el, fill, formatSeconds, "
                                  "formatValue, Findings, stateOfFinding };";
    viewer_write_script((const char *[]){MODULES(LIST_MODULE) exports, NULL}, out);
}

void html_write_style(FILE *out)
{
    fputs(viewer_style, out);
    fputs(viewer_lines_style, out);
    fputs(viewer_timeline_style, out);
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

/* Of the profile as it is filtered. The page links to the evidence, and so shows no command. */
static void write_findings(const struct profile *profile, FILE *out)
{
    AUTO(explanation) explanation = explain(profile, NULL);
    g_autoptr(GString) text = g_string_new("<script type=\"application/json\" id=\"findings\">");
    explanation_append_json(text, explanation);
    writer_flush(g_string_append(text, "</script>\n"), out);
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
    if (!before.profile)
        write_findings(request->profile, out);
    fputs("<script>\n", out);
    html_write_script(out);
    fputs("globalThis.viewer = hearth.mountPage();\n</script>\n</body>\n</html>\n", out);
    return true;
}
