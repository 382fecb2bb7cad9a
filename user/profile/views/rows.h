/* Makes a view's rows from its parts, which still refer to their profiles' stacks. */
#pragma once

#include "profile/views/view.h"

/* What many parts have in common: the frames around their stacks, and what their own frames are in the view.
 */
struct row_context {
    const view_frame *frames; /* by the profile's frame */
    uint32_t root_count, last_count;
    view_frame roots[2], last;
};

/* The samples that differ only in what the view does not show, added up. */
struct row_part {
    const frame_id *stack;
    uint32_t stack_depth;
    uint32_t context;
    int64_t value, other;
};

struct row_place {
    uint32_t part;
    uint32_t shared; /* as in struct view_row */
};

/* The parts in the order of their names, outermost first; for g_free. */
struct row_place *rows_order(const struct row_part *parts, size_t count, const struct row_context *contexts);

/* With its context, each part must have a frame. Sets the view's rows, their frames and the totals. Parts
 * with the same names become one row, which has the styles of the first of the heaviest. */
void rows_make(struct view *view, const struct row_part *parts, size_t count,
               const struct row_context *contexts);
