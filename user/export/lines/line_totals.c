#include "export/lines/line_totals.h"

#include <stdlib.h>
#include <string.h>

static bool has_line(const char *name)
{
    const char *separator = strrchr(name, PLACE_SEPARATOR);
    return separator && !g_str_equal(separator + 1, "0");
}

static bool has_file(const char *name)
{
    const char *separator = strchr(name, PLACE_SEPARATOR);
    return separator && separator[1] != PLACE_SEPARATOR;
}

static size_t waiters_depth(const struct view *view, const view_frame *frames, size_t depth)
{
    for (size_t at = 1; at < depth; at++) {
        if (view_frame_style(frames[at]) == STYLE_MARKER &&
            g_str_equal(view->names[view_frame_name(frames[at])], MARKER_WAKER))
            return at;
    }
    return depth;
}

static size_t find_self(const struct view *view, const view_frame *frames, size_t depth)
{
    depth = waiters_depth(view, frames, depth);
    size_t innermost = depth;
    for (size_t at = depth; at-- > 0;) {
        enum frame_style style = view_frame_style(frames[at]);
        const char *name = view->names[view_frame_name(frames[at])];
        if (style == STYLE_KERNEL || style == STYLE_MARKER || style == STYLE_ROOT)
            continue;
        innermost = innermost == depth ? at : innermost;
        bool is_native = style == STYLE_NATIVE || style == STYLE_CPP;
        if (is_native && has_line(name))
            break;
        if (!is_native && (has_line(name) || has_file(name)))
            return at;
    }
    return MIN(innermost, depth - 1);
}

static void clear_line(void *data)
{
    struct line_totals *line = data;
    g_free((char *)line->totals.name);
    g_free(line->file);
}

GArray *line_totals_of(const struct view *view, enum name_totals_order order)
{
    g_autoptr(GArray) by_name = name_totals_with_self(view, order, find_self);
    GArray *lines = g_array_sized_new(FALSE, FALSE, sizeof(struct line_totals), by_name->len);
    g_array_set_clear_func(lines, clear_line);
    for (guint i = 0; i < by_name->len; i++) {
        struct line_totals line = {.totals = g_array_index(by_name, struct name_totals, i)};
        const char *name = line.totals.name;
        const char *first = strchr(name, PLACE_SEPARATOR), *last = strrchr(name, PLACE_SEPARATOR);
        line.totals.name = first ? g_strndup(name, (size_t)(first - name)) : g_strdup(name);
        line.file = first ? g_strndup(first + 1, (size_t)(last - first - 1)) : g_strdup("");
        line.line = first ? (uint32_t)strtoul(last + 1, NULL, 10) : 0;
        g_array_append_val(lines, line);
    }
    return lines;
}
