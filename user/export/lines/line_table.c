/* --format source: the hottest lines, or with --function those of one function in the order of its file. */
#include <string.h>

#include "base/notice.h"
#include "export/escape.h"
#include "export/lines/excerpts.h"
#include "export/lines/line_totals.h"
#include "export/top_table.h"
#include "export/writers.h"

enum {
    WIDEST_COLUMN = 48,
    MOST_NOTICES = 10,
};

struct row {
    const struct line_totals *line;
    const struct excerpt *excerpt; /* NULL if it has no file */
};

struct table {
    const struct view *view;
    GArray *rows;
    GString *text;
};

static const struct row *row_at(const struct table *table, guint index)
{
    return &g_array_index(table->rows, struct row, index);
}

static const char *text_of(const struct row *row)
{
    return row->excerpt ? excerpt_text(row->excerpt, row->line->line) : NULL;
}

/* A file whose text is shown goes by its place in the folder, so that the reader knows which file that is. */
static const char *file_of(const struct row *row)
{
    return !row->excerpt ? "[no file]" : row->excerpt->found ? row->excerpt->found : row->excerpt->file;
}

static char *place_of(const struct row *row)
{
    if (row->line->line)
        return g_strdup_printf("%s:%u", file_of(row), row->line->line);
    return row->excerpt ? g_strconcat(file_of(row), ":?", NULL) : g_strdup("[no line]");
}

static void append_padded(GString *text, const char *cell, glong width)
{
    g_string_append_printf(text, "%s%*s  ", cell, (int)MAX(width - g_utf8_strlen(cell, -1), 0), "");
}

static void end_line(GString *text)
{
    while (text->str[text->len - 1] == ' ')
        g_string_truncate(text, text->len - 1);
    g_string_append_c(text, '\n');
}

static void append_figures(const struct table *table, const struct row *row)
{
    struct name_totals figures = row->line->totals;
    figures.name = "";
    top_table_append_row(table->text, table->view, &figures);
}

static void append_hottest(const struct table *table)
{
    glong place_width = (glong)strlen("LINE"), name_width = (glong)strlen("FUNCTION");
    bool has_text = false;
    for (guint i = 0; i < table->rows->len; i++)
        has_text |= text_of(row_at(table, i)) != NULL;
    /* A library's long names do not push the text off the screen. */
    for (guint i = 0; i < table->rows->len; i++) {
        const struct row *row = row_at(table, i);
        if (has_text && !text_of(row))
            continue;
        g_autofree char *place = place_of(row);
        place_width = CLAMP(g_utf8_strlen(place, -1), place_width, WIDEST_COLUMN);
        name_width = CLAMP(g_utf8_strlen(row->line->totals.name, -1), name_width, WIDEST_COLUMN);
    }
    GString *text = table->text;
    top_table_append_heading(text, table->view, "");
    append_padded(text, "LINE", place_width);
    append_padded(text, "FUNCTION", name_width);
    end_line(g_string_append(text, has_text ? "TEXT" : ""));
    for (guint i = 0; i < table->rows->len; i++) {
        const struct row *row = row_at(table, i);
        g_autofree char *place = place_of(row);
        const char *code = text_of(row) ? text_of(row) : "";
        append_figures(table, row);
        append_padded(text, place, place_width);
        append_padded(text, row->line->totals.name, name_width);
        end_line(g_string_append(text, code + strspn(code, " ")));
    }
}

static bool is_same_listing(const struct row *a, const struct row *b)
{
    return a->excerpt == b->excerpt && g_str_equal(a->line->totals.name, b->line->totals.name);
}

/* The lines without samples from `first` up to `end`, where there is text for them. */
static void append_context(const struct table *table, const struct row *row, int indent, uint64_t first,
                           uint64_t end)
{
    for (uint64_t number = first; text_of(row) && number < end; number++) {
        const char *code = excerpt_text(row->excerpt, (uint32_t)number);
        if (!code)
            continue;
        g_string_append_printf(table->text, "%*s%6u  %s", indent, "", (unsigned)number, code);
        end_line(table->text);
    }
}

/* Returns the first row of the next function or file. */
static guint append_listing(const struct table *table, guint first)
{
    GString *text = table->text;
    const struct row *head = row_at(table, first);
    g_string_append_printf(text, "\n%s in %s\n", head->line->totals.name, file_of(head));
    size_t start = text->len;
    top_table_append_heading(text, table->view, "");
    int indent = (int)(text->len - start);
    g_string_append(text, "  LINE\n");
    uint64_t unlisted = 1;
    guint i = first;
    for (; i < table->rows->len && is_same_listing(head, row_at(table, i)); i++) {
        const struct row *row = row_at(table, i);
        uint64_t number = row->line->line, from = number - MIN(number, EXCERPT_CONTEXT_LINES);
        if (text_of(row) && unlisted > 1 && from > unlisted)
            g_string_append_printf(text, "%*s   ...\n", indent, "");
        append_context(table, row, indent, MAX(from, unlisted), number);
        append_figures(table, row);
        if (number)
            g_string_append_printf(text, "%6u  %s", row->line->line, text_of(row) ? text_of(row) : "");
        else
            g_string_append(text, "     ?");
        end_line(text);
        const struct row *next = i + 1 < table->rows->len ? row + 1 : NULL;
        unlisted = number ? number + EXCERPT_CONTEXT_LINES + 1 : 1;
        if (next && is_same_listing(head, next))
            unlisted = MIN(unlisted, next->line->line);
        append_context(table, row, indent, number + 1, unlisted);
    }
    return i;
}

static void append_json_text(GString *text, const char *key, const char *value)
{
    g_string_append_printf(text, ", \"%s\": %s", key, value ? "" : "null");
    if (value)
        escape_json(text, value);
}

static void append_json(const struct table *table)
{
    GString *text = g_string_append_c(table->text, '[');
    for (guint i = 0; i < table->rows->len; i++) {
        const struct row *row = row_at(table, i);
        top_table_append_members(g_string_append(text, i ? ",\n  {" : "\n  {"), table->view,
                                 &row->line->totals);
        append_json_text(text, "file", row->excerpt ? row->excerpt->file : NULL);
        if (row->line->line)
            g_string_append_printf(text, ", \"line\": %u", row->line->line);
        else
            append_json_text(text, "line", NULL);
        if (text_of(row)) {
            append_json_text(text, "found", row->excerpt->found);
            append_json_text(text, "text", text_of(row));
        }
        g_string_append_c(text, '}');
    }
    g_string_append(text, table->rows->len ? "\n]\n" : "]\n");
}

static bool has_function(const GArray *lines, const char *name)
{
    for (guint i = 0; i < lines->len; i++) {
        if (g_str_equal(g_array_index(lines, struct line_totals, i).totals.name, name))
            return true;
    }
    return false;
}

/* All of a function; or else those with a line, and what has self without one. */
static GArray *choose_rows(const GArray *lines, const char *function)
{
    GArray *rows = g_array_new(FALSE, FALSE, sizeof(struct row));
    bool is_whole_name = function && has_function(lines, function);
    for (guint i = 0; i < lines->len; i++) {
        const struct line_totals *line = &g_array_index(lines, struct line_totals, i);
        const struct name_totals *totals = &line->totals;
        bool is_chosen = is_whole_name ? g_str_equal(totals->name, function)
                         : function    ? strstr(totals->name, function) != NULL
                                       : line->line || totals->self || totals->other_self;
        if (is_chosen)
            g_array_append_vals(rows, &(struct row){.line = line}, 1);
    }
    return rows;
}

/* Files are judged by all lines, so that --limit and --function do not change which text is trusted. Returns
 * how many are shown; those come first. */
static uint32_t read_excerpts(const struct table *table, const GArray *lines, struct excerpts *excerpts,
                              const struct export_request *request)
{
    for (guint i = 0; i < table->rows->len; i++) {
        struct row *row = &g_array_index(table->rows, struct row, i);
        if (*row->line->file)
            row->excerpt = excerpts_at(excerpts, excerpts_add(excerpts, row->line->file, 0, NULL));
    }
    uint32_t shown = excerpts_count(excerpts);
    for (guint i = 0; i < lines->len; i++) {
        const struct line_totals *line = &g_array_index(lines, struct line_totals, i);
        if (*line->file)
            excerpts_add(excerpts, line->file, line->line, line->totals.name);
    }
    excerpts_read(excerpts, request->source_folders, request->profile);
    return shown;
}

/* Libraries' files are mostly absent, so that is told only if all are. */
static void tell_of_problems(const struct excerpts *excerpts, uint32_t shown)
{
    uint32_t count = excerpts_count(excerpts), absent = 0;
    for (uint32_t i = 0, told = 0; i < count; i++) {
        const struct excerpt *excerpt = excerpts_at(excerpts, i);
        const char *remark = excerpt->problem ? excerpt->problem : excerpt->doubt;
        absent += excerpt->is_absent;
        if (remark && i < shown && !excerpt->is_absent && told++ < MOST_NOTICES)
            notice("%s %s", excerpt->file, remark);
    }
    if (count && absent == count)
        notice("no folder of --source has any of these files, such as %s; give the top of their tree",
               excerpts_at(excerpts, 0)->file);
}

static void tell_if_no_lines(const GArray *lines)
{
    for (guint i = 0; i < lines->len; i++) {
        if (g_array_index(lines, struct line_totals, i).line)
            return;
    }
    if (lines->len)
        notice("no frame has a line; compile with -g, or give its debug information with --symbols DIR");
}

static int compare_places(const void *a, const void *b)
{
    const struct line_totals *left = ((const struct row *)a)->line, *right = ((const struct row *)b)->line;
    int order = strcmp(left->totals.name, right->totals.name);
    order = order ? order : strcmp(left->file, right->file);
    return order ? order : (left->line > right->line) - (left->line < right->line);
}

static void append_text(const struct table *table, const struct export_options *options, guint all_rows)
{
    top_table_append_summary(table->text, table->view, options->graph.count_name);
    if (table->rows->len < all_rows)
        g_string_append_printf(table->text, "; the top %u of %u lines", table->rows->len, all_rows);
    g_string_append_c(table->text, '\n');
    if (options->function) {
        g_array_sort(table->rows, compare_places);
        for (guint next = 0; next < table->rows->len;)
            next = append_listing(table, next);
    } else {
        append_hottest(table);
    }
    g_string_append(table->text,
                    "Self includes the kernel, and for Java and scripts any native code that has "
                    "no lines.\n");
}

bool line_table_write(const struct export_request *request, FILE *out, GError **error)
{
    struct export_options options = *request->options;
    options.view.reverse = options.view.naming.lines = false;
    options.view.naming.places = true;
    struct export_request by_place = *request;
    by_place.options = &options;
    AUTO(view) view = export_view(&by_place, error);
    if (!view)
        return false;
    g_autoptr(GArray) lines = line_totals_of(view, request->before ? TOTALS_BY_CHANGE : TOTALS_BY_SELF);
    g_autoptr(GArray) rows = choose_rows(lines, options.function);
    if (options.function && !rows->len)
        notice("no function of %s has '%s' in its name; --format top lists them", view->event,
               options.function);
    guint all_rows = rows->len;
    g_array_set_size(rows, options.limit ? MIN(options.limit, all_rows) : all_rows);

    g_autoptr(GString) text = g_string_new(NULL);
    struct table table = {view, rows, text};
    AUTO(excerpts) excerpts = excerpts_create();
    uint32_t shown_files = read_excerpts(&table, lines, excerpts, request);
    if (options.json)
        append_json(&table);
    else
        append_text(&table, &options, all_rows);
    writer_flush(text, out);
    tell_if_no_lines(lines);
    tell_of_problems(excerpts, shown_files);
    return true;
}
