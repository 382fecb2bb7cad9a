#include "profile/views/name_totals.h"

#include <math.h>
#include <string.h>

static void add_row(struct name_totals *name_totals, const struct view_row *row, bool to_self)
{
    int64_t *value = to_self ? &name_totals->self : &name_totals->total;
    int64_t *other = to_self ? &name_totals->other_self : &name_totals->other_total;
    *value = add_saturating(*value, row->value);
    *other = add_saturating(*other, row->other);
}

static struct name_totals *name_totals_of(struct name_totals *by_name, const struct view *view,
                                          view_frame frame)
{
    struct name_totals *name_totals = &by_name[view_frame_name(frame)];
    if (!name_totals->name || name_totals->style == STYLE_ROOT) {
        name_totals->name = view->names[view_frame_name(frame)];
        name_totals->style = view_frame_style(frame);
    }
    return name_totals;
}

static double weight(const struct name_totals *name_totals, enum name_totals_order order, bool is_tie_break)
{
    bool of_total = (order == TOTALS_BY_TOTAL) != is_tie_break;
    double value = (double)(of_total ? name_totals->total : name_totals->self);
    double other = (double)(of_total ? name_totals->other_total : name_totals->other_self);
    return order == TOTALS_BY_CHANGE ? fabs(value - other) : value;
}

static int compare_totals(const void *a, const void *b, void *order)
{
    for (int pass = 0; pass < 2; pass++) {
        double lead = weight(a, *(enum name_totals_order *)order, pass) -
                      weight(b, *(enum name_totals_order *)order, pass);
        if (lead != 0)
            return lead > 0 ? -1 : 1;
    }
    return strcmp(((const struct name_totals *)a)->name, ((const struct name_totals *)b)->name);
}

static GArray *collect(const struct name_totals *by_name, const struct view *view,
                       enum name_totals_order order)
{
    GArray *totals_by_name = g_array_new(FALSE, FALSE, sizeof(struct name_totals));
    for (uint32_t i = 0; i < view->name_count; i++) {
        if (by_name[i].name)
            g_array_append_val(totals_by_name, by_name[i]);
    }
    g_array_sort_with_data(totals_by_name, compare_totals, &order);
    return totals_by_name;
}

static size_t last_frame(G_GNUC_UNUSED const struct view *view, G_GNUC_UNUSED const view_frame *frames,
                         size_t depth)
{
    return depth - 1;
}

GArray *name_totals_frames(const struct view *view, enum name_totals_order order)
{
    return name_totals_with_self(view, order, last_frame);
}

GArray *name_totals_with_self(const struct view *view, enum name_totals_order order, self_finder *find_self)
{
    g_autofree struct name_totals *by_name = g_new0(struct name_totals, view->name_count + 1);
    g_autofree size_t *counted_until = g_new0(size_t, view->name_count + 1);
    g_auto(ViewReader) reader = view_reader_start(view);
    for (size_t i = 0; i < view->row_count; i++) {
        const struct view_row *row = view_reader_next(&reader);
        size_t self = find_self(view, reader.frames, row->depth);
        for (size_t at = 0; at < row->depth; at++) {
            view_frame frame = reader.frames[at];
            if (counted_until[view_frame_name(frame)] > i ||
                (view_frame_style(frame) == STYLE_ROOT && at != self))
                continue;
            counted_until[view_frame_name(frame)] = i + 1;
            add_row(name_totals_of(by_name, view, frame), row, false);
        }
        add_row(name_totals_of(by_name, view, reader.frames[self]), row, true);
    }
    return collect(by_name, view, order);
}

GArray *name_totals_callers(const struct view *view, const char *name, enum name_totals_order order)
{
    g_autofree struct name_totals *by_name = g_new0(struct name_totals, view->name_count + 1);
    uint32_t callee = 0;
    while (callee < view->name_count && strcmp(view->names[callee], name) != 0)
        callee++;
    g_auto(ViewReader) reader = view_reader_start(view);
    for (const struct view_row *row; (row = view_reader_next(&reader));) {
        size_t at = 1;
        while (at < row->depth && view_frame_name(reader.frames[at]) != callee)
            at++;
        if (at == row->depth)
            continue;
        struct name_totals *caller = name_totals_of(by_name, view, reader.frames[at - 1]);
        add_row(caller, row, false);
        if (view_frame_name(reader.frames[row->depth - 1]) == callee)
            add_row(caller, row, true);
    }
    return collect(by_name, view, order);
}
