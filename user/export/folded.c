/* Folded text: `frame;frame;frame VALUE`, or `BEFORE AFTER` for a difference. */
#include <string.h>

#include "export/figures.h"
#include "export/writers.h"
#include "import/folded/folded.h"
#include "import/folded/line.h"
#include "import/format.h"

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

struct writer {
    const struct view *view;
    uint32_t *plain_sizes;
    enum folded_care care;
    GString *text;
};

static void append_line(struct writer *writer, const struct view_row *row, const view_frame *frames)
{
    const struct view *view = writer->view;
    GString *text = writer->text;
    if (view->kind != VIEW_DIFFERENCE && !row->value)
        return;
    size_t stack_start = text->len;
    for (size_t i = 0; i < row->depth; i++) {
        uint32_t name = view_frame_name(frames[i]);
        if (i)
            g_string_append_c(text, ';');
        append_name(text, view->names[name], &writer->plain_sizes[name]);
    }
    size_t stack_end = text->len;
    if (view->kind == VIEW_DIFFERENCE)
        figure_append_plain(g_string_append_c(text, ' '), view, row->other);
    figure_append_plain(g_string_append_c(text, ' '), view, row->value);
    folded_guard(text, stack_start, stack_end, writer->care);
    g_string_append_c(text, '\n');
}

/* Tries the first lines on the reader, so that only text that needs them gets more guards. */
static bool is_read_back(struct writer *writer)
{
    GString *text = writer->text;
    g_auto(ViewReader) reader = view_reader_start(writer->view);
    for (const struct view_row *row; text->len <= IMPORT_HEAD_BYTES && (row = view_reader_next(&reader));)
        append_line(writer, row, reader.frames);
    bool is_read =
        folded_is_read_back((struct substring){text->str, text->len}, writer->view->kind == VIEW_DIFFERENCE);
    g_string_truncate(text, 0);
    return is_read;
}

bool folded_write(const struct export_request *request, FILE *out, GError **error)
{
    AUTO(view) view = export_view(request, error);
    if (!view)
        return false;
    g_autoptr(GString) text = g_string_new(NULL);
    g_autofree uint32_t *plain_sizes = g_new0(uint32_t, view->name_count);
    struct writer writer = {view, plain_sizes, FOLDED_KEEP_NAMES, text};
    if (!is_read_back(&writer))
        writer.care = FOLDED_PROVE_FILE;
    g_auto(ViewReader) reader = view_reader_start(view);
    for (const struct view_row *row; (row = view_reader_next(&reader));) {
        append_line(&writer, row, reader.frames);
        writer_flush_if_large(text, out);
    }
    writer_flush(text, out);
    return true;
}
