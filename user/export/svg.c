/* A flame graph as SVG. It is complete without its script, which adds zoom and search. Each frame is a group
 * of a title, a rectangle and perhaps a text, as other tools expect of a flame graph. */
#include <math.h>
#include <string.h>

#include "base/embed.h"
#include "export/escape.h"
#include "export/figures.h"
#include "export/palette.h"
#include "export/scope.h"
#include "export/svg_label.h"
#include "export/viewer_text.h"
#include "export/writers.h"
#include "profile/model/lock_wait.h"
#include "profile/views/tree.h"

EMBED(svg_format_js, "user/export/viewer/format.js");
EMBED(svg_labels_js, "user/export/viewer/labels.js");
EMBED(svg_search_js, "user/export/viewer/search.js");
EMBED(svg_main_js, "user/export/viewer/svg.js");

#define DEFAULT_WIDTH_PX 1200
#define DEFAULT_FRAME_HEIGHT_PX 16
#define DEFAULT_MIN_WIDTH_PX 0.1
#define MARGIN_PX 10
#define HEADER_PX 58
#define FOOTER_PX 52
#define SCOPE_PX 17
#define BUTTON_PX 90
/* The labels' font has a fixed width, so that they can be cut to fit without a browser. */
#define CHARACTER_PX 6.65
#define LABEL_PADDING_PX 3
#define LABEL_MIN_CHARACTERS 3
#define LABEL_MIN_HEIGHT_PX 11

struct picture {
    const struct view *view;
    const struct graph_options *options;
    const struct palette *palette;
    GString *text;
    const char *scope; /* a third line of the heading, or NULL */
    unsigned width_px, frame_height_px, header_px;
    int64_t height_px, levels;
    double px_per_unit;
    unsigned styles_drawn; /* a bit for each */
};

static void append_px(GString *text, const char *before, double px)
{
    figure_append_decimal(g_string_append(text, before), llround(px * 100), 2);
}

static void append_color(GString *text, uint32_t color)
{
    g_string_append_c(text, '#');
    for (int shift = 20; shift >= 0; shift -= 4)
        g_string_append_c(text, "0123456789abcdef"[color >> shift & 0xf]);
}

static void append_head(const struct picture *picture)
{
    g_string_append_printf(picture->text,
                           "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
                           "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%u\" height=\"%" G_GINT64_FORMAT
                           "\" viewBox=\"0 0 %u %" G_GINT64_FORMAT "\">\n<style>\n"
                           "text { font: 12px system-ui, sans-serif; fill: #1d1d21 }\n"
                           "#frames text { font: 11px \"DejaVu Sans Mono\", Menlo, Consolas, monospace; "
                           "pointer-events: none; white-space: pre }\n"
                           "#frames g, .button { cursor: pointer }\n"
                           "#frames g:hover rect { stroke: #1d1d21; stroke-width: .7 }\n"
                           "#frames .match rect { fill: #e879f0 }\n"
                           "#title { font-size: 17px; font-weight: 600 }\n"
                           "#subtitle, #legend text { fill: #62626b }\n"
                           "#scope { fill: #c2410c }\n"
                           "#matched { font-weight: 600 }\n"
                           ".button { fill: #2456c4 }\n"
                           ".end { text-anchor: end }\n"
                           ".parent { opacity: .55 }\n"
                           ".hidden { display: none }\n"
                           "</style>\n<rect width=\"100%%\" height=\"100%%\" fill=\"#ffffff\"/>\n",
                           picture->width_px, picture->height_px, picture->width_px, picture->height_px);
}

static void append_subtitle(const struct picture *picture)
{
    const struct view *view = picture->view;
    g_autoptr(GString) subtitle = g_string_new(picture->options->subtitle);
    if (!picture->options->subtitle) {
        figure_append_totals(subtitle, view, picture->options->count_name);
        if (view->kind == VIEW_DIFFERENCE)
            g_string_append(subtitle, "; widths are the two together");
        if (view->reversed)
            g_string_append(subtitle, "; merged from the innermost frame");
    } else if (view->is_sampled) {
        g_string_append(subtitle, " (sampled)");
    }
    escape_markup(picture->text, subtitle->str);
}

/* The inputs of a difference, and the filters. */
static char *describe_scope(const struct export_options *options)
{
    GString *text = g_string_new(NULL);
    if (options->before_file)
        g_string_append_printf(text, "Before: %s. After: %s.", options->before_file, options->after_file);
    g_autofree char *filters = scope_describe_filters(options);
    if (filters)
        g_string_append_printf(text, "%sFiltered by %s", text->len ? " " : "", filters);
    return g_string_free(text, text->len == 0);
}

/* The script keeps the heading and the footing in the window, so each has a ground that hides frames. */
static void append_heading(const struct picture *picture)
{
    GString *text = picture->text;
    int right_px = (int)picture->width_px - MARGIN_PX;
    g_string_append_printf(text,
                           "<g id=\"heading\">\n<path d=\"M0 0h%uv%uH0z\" fill=\"#ffffff\"/>\n"
                           "<text id=\"title\" x=\"%d\" y=\"26\">",
                           picture->width_px, picture->header_px - 1, MARGIN_PX);
    escape_markup(text, picture->options->title ? picture->options->title : picture->view->title);
    if (!picture->options->title && picture->view->kind == VIEW_DIFFERENCE)
        g_string_append(text, ": difference");
    g_string_append_printf(text, "</text>\n<text id=\"subtitle\" x=\"%d\" y=\"45\">", MARGIN_PX);
    append_subtitle(picture);
    if (picture->scope) {
        g_string_append_printf(text, "</text>\n<text id=\"scope\" x=\"%d\" y=\"%d\">", MARGIN_PX,
                               45 + SCOPE_PX);
        escape_markup(text, picture->scope);
    }
    /* The script shows the buttons, so that a picture without it has none. */
    g_string_append_printf(
        text,
        "</text>\n<g id=\"buttons\">\n"
        "<text id=\"search\" class=\"button end hidden\" x=\"%d\" y=\"26\">Search</text>\n"
        "<text id=\"unzoom\" class=\"button end hidden\" x=\"%d\" y=\"45\">Reset zoom</text>\n"
        "<text id=\"matched\" class=\"end\" x=\"%d\" y=\"26\"></text>\n</g>\n</g>\n",
        right_px, right_px, right_px - BUTTON_PX);
}

static void append_tooltip(const struct picture *picture, const struct tree_node *node)
{
    const struct view *view = picture->view;
    g_autoptr(GString) figures = g_string_new(" (");
    figure_append_with_unit(figures, view, node->value, picture->options->count_name);
    figure_append_percent(g_string_append(figures, ", "), node->value, view->total);
    double cpi;
    if (view->kind == VIEW_CPI && figure_cpi(view, node->value, node->other, &cpi)) {
        g_string_append_printf(figures, "; CPI %.2f", cpi);
    } else if (view->kind == VIEW_CPI) {
        g_string_append(figures, "; too few samples for a CPI");
    } else if (view->kind == VIEW_DIFFERENCE) {
        figure_append(g_string_append(figures, "; before "), view, node->other);
        figure_append_change(g_string_append(figures, ", "), view, node->other, node->value);
        g_string_append(figures, node->other && !node->value   ? ", vanished"
                                 : node->value && !node->other ? ", new"
                                                               : "");
    }
    escape_markup(picture->text, node->name);
    escape_markup(picture->text, g_string_append_c(figures, ')')->str);
}

/* In the events that join two threads, which of them a frame is of, or that it is the lock between them. */
enum frame_side {
    SIDE_SLEEPER,
    SIDE_LOCK,
    SIDE_WAKER,
};

static uint32_t color_of(const struct picture *picture, const struct tree_node *node, enum frame_side side)
{
    double cpi;
    if (picture->view->kind == VIEW_DIFFERENCE)
        return palette_change(node->other, node->value);
    if (picture->view->kind == VIEW_CPI && !picture->options->palette)
        return figure_cpi(picture->view, node->value, node->other, &cpi) ? palette_cpi(cpi) : COLOR_NEUTRAL;
    bool is_chained = side != SIDE_SLEEPER && strcmp(picture->palette->name, "chain") == 0;
    if (is_chained && side == SIDE_LOCK)
        return COLOR_LOCK;
    return palette_color(is_chained ? palette_find("wakeup", NULL) : picture->palette, node->style,
                         node->name);
}

static void append_label(const struct picture *picture, const char *name, double x_px, double y_px,
                         double width_px)
{
    glong room = (glong)((width_px - 2 * LABEL_PADDING_PX) / CHARACTER_PX);
    if (room < LABEL_MIN_CHARACTERS || picture->frame_height_px < LABEL_MIN_HEIGHT_PX)
        return;
    append_px(picture->text, "<text x=\"", x_px + LABEL_PADDING_PX);
    append_px(picture->text, "\" y=\"", y_px + picture->frame_height_px / 2.0 + 3.5);
    g_autofree char *label = svg_label_fit(name, room);
    escape_markup(g_string_append(picture->text, "\">"), label);
    g_string_append(picture->text, "</text>");
}

static void append_frame(const struct picture *picture, const struct tree_node *node, enum frame_side side)
{
    GString *text = picture->text;
    int64_t row = picture->options->inverted ? node->level : picture->levels - 1 - node->level;
    double x_px = MARGIN_PX + (double)node->start * picture->px_per_unit;
    double y_px = picture->header_px + (double)row * picture->frame_height_px;
    double width_px =
        node->level ? (double)node->width * picture->px_per_unit : picture->width_px - 2 * MARGIN_PX;
    /* For the script: level, start, width, and how much of that is before. */
    figure_append_decimal(g_string_append(text, "<g data-at=\""), node->level, 0);
    figure_append_decimal(g_string_append_c(text, ' '), node->start, 0);
    figure_append_decimal(g_string_append_c(text, ' '), node->width, 0);
    if (picture->view->kind == VIEW_DIFFERENCE)
        figure_append_decimal(g_string_append_c(text, ' '), MAX(node->other, 0), 0);
    g_string_append(text, "\"><title>");
    append_tooltip(picture, node);
    append_px(text, "</title><rect x=\"", x_px);
    append_px(text, "\" y=\"", y_px);
    append_px(text, "\" width=\"", width_px > 2 ? width_px - 0.5 : width_px);
    append_px(text, "\" height=\"", picture->frame_height_px - 1);
    append_color(g_string_append(text, "\" fill=\""), color_of(picture, node, side));
    g_string_append(text, "\"/>");
    append_label(picture, node->name, x_px, y_px, width_px);
    g_string_append(text, "</g>\n");
}

/* The lock stands before the divider, which is its only child, or in a reversed graph its parent. */
static bool is_lock(const struct picture *picture, const GArray *nodes, guint index, uint32_t divider_level)
{
    const struct tree_node *node = &g_array_index(nodes, struct tree_node, index);
    if (strcmp(picture->view->event, EVENT_NAME_LOCK) != 0)
        return false;
    if (picture->view->reversed)
        return node->level > 0 && node->level - 1 == divider_level;
    return index + 1 < nodes->len && node[1].level > node->level && strcmp(node[1].name, MARKER_WAKER) == 0;
}

/* Whether some frames are too narrow to be in the file: their stacks then end at no node. */
static bool is_incomplete(const struct view *view, const GArray *nodes)
{
    int64_t ended = 0;
    for (guint i = 0; i < nodes->len; i++) {
        const struct tree_node *node = &g_array_index(nodes, struct tree_node, i);
        ended = add_saturating(ended, MAX(node->self, 0));
        ended = add_saturating(ended, view->kind == VIEW_DIFFERENCE ? MAX(node->other_self, 0) : 0);
    }
    return ended < g_array_index(nodes, struct tree_node, 0).width;
}

static void append_frames(struct picture *picture, const GArray *nodes, FILE *out)
{
    g_string_append_printf(picture->text, "<g id=\"frames\" data-character=\"%g\"%s%s%s%s>\n", CHARACTER_PX,
                           picture->view->kind == VIEW_DIFFERENCE ? " data-difference=\"\"" : "",
                           is_incomplete(picture->view, nodes) ? " data-incomplete=\"\"" : "",
                           picture->options->inverted ? " data-inverted=\"\"" : "",
                           picture->options->width_px ? "" : " data-fits=\"\"");
    uint32_t divider_level = UINT32_MAX;
    for (guint i = 0; i < nodes->len; i++) {
        const struct tree_node *node = &g_array_index(nodes, struct tree_node, i);
        if (node->level <= divider_level)
            divider_level = strcmp(node->name, MARKER_WAKER) == 0 ? node->level : UINT32_MAX;
        bool is_waker = (node->level > divider_level) != picture->view->reversed;
        append_frame(picture, node,
                     is_lock(picture, nodes, i, divider_level) ? SIDE_LOCK
                     : is_waker                                ? SIDE_WAKER
                                                               : SIDE_SLEEPER);
        picture->styles_drawn |= 1U << node->style;
        writer_flush_if_large(picture->text, out);
    }
    g_string_append(picture->text, "</g>\n");
}

static void append_key(const struct picture *picture, double *x_px, uint32_t color, const char *meaning)
{
    g_string_append_printf(
        picture->text,
        "<rect x=\"%.0f\" y=\"%" G_GINT64_FORMAT "\" width=\"11\" height=\"11\" rx=\"2\" fill=\"#%06x\"/>"
        "<text x=\"%.0f\" y=\"%" G_GINT64_FORMAT "\">%s</text>\n",
        *x_px, picture->height_px - 22, color, *x_px + 15, picture->height_px - 12, meaning);
    *x_px += 32 + CHARACTER_PX * (double)strlen(meaning);
}

static void append_legend(const struct picture *picture)
{
    double x_px = MARGIN_PX;
    g_string_append(picture->text, "<g id=\"legend\">\n");
    if (picture->view->kind == VIEW_DIFFERENCE) {
        static const char *const meanings[] = {"vanished", "halved", "unchanged", "doubled", "new"};
        for (int i = 0; i < (int)G_N_ELEMENTS(meanings); i++)
            append_key(picture, &x_px, palette_diverging(i / 2.0 - 1), meanings[i]);
    } else if (picture->view->kind == VIEW_CPI && !picture->options->palette) {
        static const char *const meanings[] = {"CPI 0.25", "0.5", "1", "2", "4"};
        for (int i = 0; i < (int)G_N_ELEMENTS(meanings); i++)
            append_key(picture, &x_px, palette_cpi(ldexp(0.25, i)), meanings[i]);
        append_key(picture, &x_px, COLOR_NEUTRAL, "too few samples");
    } else if (picture->palette->by_style) {
        static const enum frame_style order[] = {STYLE_JAVA,        STYLE_INLINED,
                                                 STYLE_INTERPRETED, STYLE_JIT,
                                                 STYLE_SCRIPT,      LANGUAGES(LANGUAGE_STYLE) STYLE_NATIVE,
                                                 STYLE_CPP,         STYLE_KERNEL};
        for (size_t i = 0; i < G_N_ELEMENTS(order); i++) {
            if (picture->styles_drawn & 1U << order[i])
                append_key(picture, &x_px, palette_range(picture->palette, order[i]).from,
                           frame_style_name(order[i]));
        }
    }
    g_string_append(picture->text, "</g>\n");
}

static void append_footing(const struct picture *picture)
{
    int64_t top_px = picture->height_px - FOOTER_PX;
    g_string_append_printf(picture->text,
                           "<g id=\"footing\">\n<path d=\"M0 %" G_GINT64_FORMAT
                           "h%uv%dH0z\" fill=\"#ffffff\"/>\n"
                           "<text id=\"details\" x=\"%d\" y=\"%" G_GINT64_FORMAT "\"></text>\n",
                           top_px, picture->width_px, FOOTER_PX, MARGIN_PX, top_px + 18);
    append_legend(picture);
    g_string_append(picture->text, "</g>\n");
}

static double min_share(const struct graph_options *options, double graph_px)
{
    if (!options->has_min_width)
        return DEFAULT_MIN_WIDTH_PX / graph_px;
    return options->min_width / (options->min_width_is_percent ? 100 : graph_px);
}

bool svg_write(const struct export_request *request, FILE *out, GError **error)
{
    const struct graph_options *options = &request->options->graph;
    AUTO(view) view = export_view(request, error);
    if (!view)
        return false;
    g_autoptr(GString) text = g_string_new(NULL);
    g_autofree char *scope = describe_scope(request->options);
    struct picture picture = {
        .view = view,
        .options = options,
        .palette = options->palette ? palette_find(options->palette, error) : palette_of_event(view->event),
        .text = text,
        .scope = scope,
        .header_px = HEADER_PX + (scope ? SCOPE_PX : 0),
        .width_px = options->width_px ? options->width_px : DEFAULT_WIDTH_PX,
        .frame_height_px = options->frame_height_px ? options->frame_height_px : DEFAULT_FRAME_HEIGHT_PX,
    };
    if (!picture.palette)
        return false;
    double graph_px = picture.width_px - 2 * MARGIN_PX;
    /* A frame of no width, which only has instructions, is never drawn. */
    g_autoptr(GArray) nodes = tree_nodes(view, MAX(min_share(options, graph_px), 1e-19));
    for (guint i = 0; i < nodes->len; i++)
        picture.levels = MAX(picture.levels, g_array_index(nodes, struct tree_node, i).level + 1);
    picture.px_per_unit = graph_px / (double)MAX(g_array_index(nodes, struct tree_node, 0).width, 1);
    picture.height_px = picture.header_px + picture.levels * picture.frame_height_px + FOOTER_PX;

    append_head(&picture);
    append_frames(&picture, nodes, out);
    append_heading(&picture);
    append_footing(&picture);
    writer_flush(g_string_append(text, "<script><![CDATA[\n"), out);
    viewer_write_script((const char *[]){svg_format_js, svg_labels_js, svg_search_js, svg_main_js, NULL},
                        out);
    fputs("]]></script>\n</svg>\n", out);
    return true;
}
