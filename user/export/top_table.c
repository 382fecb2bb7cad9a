#include "export/top_table.h"

#include "base/text.h"
#include "export/escape.h"
#include "export/figures.h"
#include "export/writers.h"

/* Wide enough for the largest figure. Times and sizes have at most three digits before the point. */
static int figure_width(const struct view *view)
{
    g_autoptr(GString) widest = g_string_new(NULL);
    figure_append(widest, view, MAX(view->total, view->other_total));
    return (int)MAX(widest->len + view->count_decimals + 1, view->kind == VIEW_DIFFERENCE ? 12 : 9);
}

static void append_figure(GString *line, const struct view *view, int64_t value)
{
    g_autoptr(GString) figure = g_string_new(NULL);
    figure_append(figure, view, value);
    g_string_append_printf(line, "%*s ", figure_width(view), figure->str);
}

static void append_change(GString *line, const struct view *view, int64_t before, int64_t after)
{
    g_autoptr(GString) figure = g_string_new(NULL);
    figure_append_change(figure, view, before, after);
    g_string_append_printf(line, "%*s ", figure_width(view), figure->str);
}

void top_table_append_summary(GString *line, const struct view *view, const char *count_name)
{
    text_append_printable(line, view->event, -1);
    figure_append_totals(g_string_append(line, ": "), view, count_name);
}

void top_table_append_heading(GString *line, const struct view *view, const char *name_heading)
{
    int width = figure_width(view);
    if (view->kind == VIEW_DIFFERENCE)
        g_string_append_printf(line, "%*s %*s %*s %*s ", width, "SELF BEFORE", width, "SELF AFTER", width,
                               "CHANGE", width, "TOTAL CHANGE");
    else
        g_string_append_printf(line, "%6s %*s %7s %*s ", "SELF%", width, "SELF", "TOTAL%", width, "TOTAL");
    g_string_append_printf(line, "%s %s", view->kind == VIEW_CPI ? "   CPI " : "", name_heading);
}

void top_table_append_row(GString *line, const struct view *view, const struct name_totals *name_totals)
{
    if (view->kind == VIEW_DIFFERENCE) {
        append_figure(line, view, name_totals->other_self);
        append_figure(line, view, name_totals->self);
        append_change(line, view, name_totals->other_self, name_totals->self);
        append_change(line, view, name_totals->other_total, name_totals->total);
    } else {
        g_string_append_printf(line, "%5.1f%% ", figure_percent(name_totals->self, view->total));
        append_figure(line, view, name_totals->self);
        g_string_append_printf(line, "%6.1f%% ", figure_percent(name_totals->total, view->total));
        append_figure(line, view, name_totals->total);
    }
    double cpi;
    if (view->kind == VIEW_CPI && figure_cpi(view, name_totals->total, name_totals->other_total, &cpi))
        g_string_append_printf(line, "%6.2f ", cpi);
    else if (view->kind == VIEW_CPI)
        g_string_append(line, "     - ");
    g_string_append_printf(line, " %s", name_totals->name);
}

static void append_member(GString *text, const struct view *view, const char *key, int64_t value)
{
    g_string_append_printf(text, ", \"%s\": ", key);
    figure_append_plain(text, view, value);
}

void top_table_append_members(GString *text, const struct view *view, const struct name_totals *name_totals)
{
    g_string_append(text, "\"name\": ");
    escape_json(text, name_totals->name);
    g_string_append_printf(text, ", \"kind\": \"%s\", \"unit\": ", frame_style_name(name_totals->style));
    escape_json(text, figure_plain_unit(view));
    append_member(text, view, "self", name_totals->self);
    append_member(text, view, "total", name_totals->total);
    g_string_append_printf(text, ", \"self_percent\": %.2f, \"total_percent\": %.2f",
                           figure_percent(name_totals->self, view->total),
                           figure_percent(name_totals->total, view->total));
    double cpi;
    if (view->kind == VIEW_CPI && figure_cpi(view, name_totals->total, name_totals->other_total, &cpi))
        g_string_append_printf(text, ", \"cpi\": %.3f", cpi);
    if (view->kind == VIEW_DIFFERENCE) {
        append_member(text, view, "self_before", name_totals->other_self);
        append_member(text, view, "total_before", name_totals->other_total);
    }
    g_string_append(text, view->is_sampled ? ", \"sampled\": true" : "");
}

static void append_json(GString *text, const struct view *view, const struct name_totals *totals_by_name,
                        size_t count)
{
    g_string_append_c(text, '[');
    for (size_t i = 0; i < count; i++) {
        top_table_append_members(g_string_append(text, i ? ",\n  {" : "\n  {"), view, &totals_by_name[i]);
        g_string_append_c(text, '}');
    }
    g_string_append(text, count ? "\n]\n" : "]\n");
}

static void append_rows(GString *text, const struct view *view, const struct name_totals *totals_by_name,
                        size_t count)
{
    top_table_append_heading(text, view, "NAME");
    for (size_t i = 0; i < count; i++)
        top_table_append_row(g_string_append_c(text, '\n'), view, &totals_by_name[i]);
    g_string_append_c(text, '\n');
}

bool top_table_write(const struct export_request *request, FILE *out, GError **error)
{
    struct export_options options = *request->options;
    options.view.reverse = false;
    struct export_request upright = *request;
    upright.options = &options;
    AUTO(view) view = export_view(&upright, error);
    if (!view)
        return false;
    g_autoptr(GArray) totals_by_name =
        name_totals_frames(view, request->before ? TOTALS_BY_CHANGE : TOTALS_BY_SELF);
    size_t count = options.limit ? MIN(options.limit, totals_by_name->len) : totals_by_name->len;
    g_autoptr(GString) text = g_string_new(NULL);
    if (options.json) {
        append_json(text, view, (const struct name_totals *)totals_by_name->data, count);
    } else {
        top_table_append_summary(text, view, options.graph.count_name);
        if (count < totals_by_name->len)
            g_string_append_printf(text, "; the top %zu of %u frames", count, totals_by_name->len);
        append_rows(g_string_append_c(text, '\n'), view, (const struct name_totals *)totals_by_name->data,
                    count);
    }
    writer_flush(text, out);
    return true;
}
