/* The call tree of a view, as a flat list. */
#pragma once

#include "profile/views/view.h"

struct tree_node {
    const char *name;       /* the view's; "all" for the root */
    uint32_t level;         /* 0 for the root */
    enum frame_style style; /* the one with the most width: a method may be both compiled and inlined */
    int64_t value, self;
    int64_t other, other_self;
    /* Its place in a flame graph. The width is the value; in a difference, before and after together. */
    int64_t start, width;
};

/* An array of struct tree_node: depth first, children in the order of their names, without the nodes that are
 * narrower than `min_share` (0 to 1) of the root. There is always a root. */
GArray *tree_nodes(const struct view *view, double min_share);
