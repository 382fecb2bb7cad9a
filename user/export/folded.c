/* Folded text: `frame;frame;frame VALUE`, or `BEFORE AFTER` for a difference. */
#include <string.h>

#include "export/figures.h"
#include "export/writers.h"

static void append_stack(GString *text, const struct view *view, const view_frame *frames, size_t depth)
{
    for (size_t i = 0; i < depth; i++) {
        size_t start = text->len;
        g_string_append(text, view->names[view_frame_name(frames[i])]);
        for (char *split = text->str + start; (split = strchr(split, ';'));)
            *split = ':';
        g_string_append_c(text, i + 1 < depth ? ';' : ' ');
    }
}

bool folded_write(const struct export_request *request, FILE *out, GError **error)
{
    AUTO(view) view = export_view(request, error);
    if (!view)
        return false;
    g_autoptr(GString) text = g_string_new(NULL);
    g_auto(ViewReader) reader = view_reader_start(view);
    for (const struct view_row *row; (row = view_reader_next(&reader));) {
        if (view->kind != VIEW_DIFFERENCE && !row->value)
            continue;
        append_stack(text, view, reader.frames, row->depth);
        if (view->kind == VIEW_DIFFERENCE) {
            figure_append_plain(text, view, row->other);
            g_string_append_c(text, ' ');
        }
        figure_append_plain(text, view, row->value);
        g_string_append_c(text, '\n');
        writer_flush_if_large(text, out);
    }
    writer_flush(text, out);
    return true;
}
