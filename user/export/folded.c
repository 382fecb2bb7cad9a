/* Folded text: `frame;frame;frame VALUE`, or `BEFORE AFTER` for a difference. */
#include <string.h>

#include "export/figures.h"
#include "export/writers.h"

/* `plain_size` keeps the name's length plus one, if it has been seen to hold no semicolon; else 0. */
static void append_name(GString *text, const char *name, uint32_t *plain_size)
{
    if (*plain_size) {
        g_string_append_len(text, name, *plain_size - 1);
        return;
    }
    size_t start = text->len;
    g_string_append(text, name);
    if (strchr(name, ';'))
        g_strdelimit(text->str + start, ";", ':');
    else
        *plain_size = (uint32_t)(text->len - start + 1);
}

static void append_stack(GString *text, const struct view *view, uint32_t *plain_sizes,
                         const view_frame *frames, size_t depth)
{
    for (size_t i = 0; i < depth; i++) {
        uint32_t name = view_frame_name(frames[i]);
        append_name(text, view->names[name], &plain_sizes[name]);
        g_string_append_c(text, i + 1 < depth ? ';' : ' ');
    }
}

bool folded_write(const struct export_request *request, FILE *out, GError **error)
{
    AUTO(view) view = export_view(request, error);
    if (!view)
        return false;
    g_autoptr(GString) text = g_string_new(NULL);
    g_autofree uint32_t *plain_sizes = g_new0(uint32_t, view->name_count);
    g_auto(ViewReader) reader = view_reader_start(view);
    for (const struct view_row *row; (row = view_reader_next(&reader));) {
        if (view->kind != VIEW_DIFFERENCE && !row->value)
            continue;
        append_stack(text, view, plain_sizes, reader.frames, row->depth);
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
