/* Self and total for each name of a view, wherever in the stacks it stands. */
#pragma once

#include "profile/views/view.h"

struct name_totals {
    const char *name; /* the view's */
    enum frame_style style;
    int64_t self, total; /* a recursive frame counts once in each stack */
    int64_t other_self, other_total;
};

enum name_totals_order {
    TOTALS_BY_SELF,
    TOTALS_BY_TOTAL,
    TOTALS_BY_CHANGE, /* of self, whichever way */
};

/* Each takes a view that is not reversed, and returns an array of struct totals, the largest first. */

/* Processes and threads are left out, unless a stack ends at one. */
GArray *name_totals_frames(const struct view *view, enum name_totals_order order);

/* The same, but a stack's self goes to the frame whose index `find_self` gives. */
typedef size_t self_finder(const struct view *view, const view_frame *frames, size_t depth);
GArray *name_totals_with_self(const struct view *view, enum name_totals_order order, self_finder *find_self);

/* The direct callers of `name`: `total` is what came through each, and `self` the part spent in `name`
 * itself. Under recursion the caller is that of the outermost call. */
GArray *name_totals_callers(const struct view *view, const char *name, enum name_totals_order order);
