#include "profile/views/tally.h"

#include <math.h>
#include <string.h>

static void add_row(struct tally *tally, const struct view_row *row, bool to_self)
{
    int64_t *value = to_self ? &tally->self : &tally->total;
    int64_t *other = to_self ? &tally->other_self : &tally->other_total;
    *value = add_saturating(*value, row->value);
    *other = add_saturating(*other, row->other);
}

static struct tally *tally_of(struct tally *by_name, const struct view *view, view_frame frame)
{
    struct tally *tally = &by_name[view_frame_name(frame)];
    if (!tally->name || tally->style == STYLE_ROOT) {
        tally->name = view->names[view_frame_name(frame)];
        tally->style = view_frame_style(frame);
    }
    return tally;
}

static double weight(const struct tally *tally, enum tally_order order, bool is_tie_break)
{
    bool of_total = (order == TALLY_BY_TOTAL) != is_tie_break;
    double value = (double)(of_total ? tally->total : tally->self);
    double other = (double)(of_total ? tally->other_total : tally->other_self);
    return order == TALLY_BY_CHANGE ? fabs(value - other) : value;
}

static int compare_tallies(const void *a, const void *b, void *order)
{
    for (int pass = 0; pass < 2; pass++) {
        double lead =
            weight(a, *(enum tally_order *)order, pass) - weight(b, *(enum tally_order *)order, pass);
        if (lead != 0)
            return lead > 0 ? -1 : 1;
    }
    return strcmp(((const struct tally *)a)->name, ((const struct tally *)b)->name);
}

static GArray *collect(const struct tally *by_name, const struct view *view, enum tally_order order)
{
    GArray *tallies = g_array_new(FALSE, FALSE, sizeof(struct tally));
    for (uint32_t i = 0; i < view->name_count; i++) {
        if (by_name[i].name)
            g_array_append_val(tallies, by_name[i]);
    }
    g_array_sort_with_data(tallies, compare_tallies, &order);
    return tallies;
}

GArray *tally_frames(const struct view *view, enum tally_order order)
{
    g_autofree struct tally *by_name = g_new0(struct tally, view->name_count + 1);
    g_autofree size_t *counted_until = g_new0(size_t, view->name_count + 1);
    g_auto(ViewReader) reader = view_reader_start(view);
    for (size_t i = 0; i < view->row_count; i++) {
        const struct view_row *row = view_reader_next(&reader);
        for (size_t at = 0; at < row->depth; at++) {
            view_frame frame = reader.frames[at];
            if (counted_until[view_frame_name(frame)] > i ||
                (view_frame_style(frame) == STYLE_ROOT && at + 1 < row->depth))
                continue;
            counted_until[view_frame_name(frame)] = i + 1;
            add_row(tally_of(by_name, view, frame), row, false);
        }
        add_row(tally_of(by_name, view, reader.frames[row->depth - 1]), row, true);
    }
    return collect(by_name, view, order);
}

GArray *tally_callers(const struct view *view, const char *name, enum tally_order order)
{
    g_autofree struct tally *by_name = g_new0(struct tally, view->name_count + 1);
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
        struct tally *caller = tally_of(by_name, view, reader.frames[at - 1]);
        add_row(caller, row, false);
        if (view_frame_name(reader.frames[row->depth - 1]) == callee)
            add_row(caller, row, true);
    }
    return collect(by_name, view, order);
}
