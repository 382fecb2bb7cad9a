#include "profile/tree.h"

/* The rows are sorted, so those under one node lie side by side. */
struct range {
    size_t next, end; /* the rows not yet given to a child */
    int64_t start;    /* where the next child begins */
};

static int64_t row_width(const struct view *view, const struct view_row *row)
{
    return add_saturating(MAX(row->value, 0), view->kind == VIEW_DIFFERENCE ? MAX(row->other, 0) : 0);
}

/* Adds up the rows from `first` that share its frame at `level`, and returns the row after them. */
static size_t sum_node(const struct view *view, size_t first, size_t end, struct tree_node *node)
{
    int64_t style_widths[FRAME_STYLES] = {0};
    size_t at = node->level - 1, i = first;
    view_frame frame = view->rows[first].frames[at];
    for (; i < end && view_frame_name(view->rows[i].frames[at] ^ frame) == 0; i++) {
        const struct view_row *row = &view->rows[i];
        int64_t *style_width = &style_widths[view_frame_style(row->frames[at])];
        *style_width = add_saturating(*style_width, row_width(view, row));
        node->width = add_saturating(node->width, row_width(view, row));
        node->value = add_saturating(node->value, row->value);
        node->other = add_saturating(node->other, row->other);
    }
    node->name = view->names[view_frame_name(frame)];
    node->style = view_frame_style(frame);
    for (enum frame_style style = 0; style < FRAME_STYLES; style++) {
        if (style_widths[style] > style_widths[node->style])
            node->style = style;
    }
    return i;
}

GArray *tree_nodes(const struct view *view, double min_share)
{
    GArray *nodes = g_array_new(FALSE, FALSE, sizeof(struct tree_node));
    struct tree_node root = {
        .name = "all", .style = STYLE_ROOT, .value = view->total, .other = view->other_total};
    for (size_t i = 0; i < view->row_count; i++)
        root.width = add_saturating(root.width, row_width(view, &view->rows[i]));
    g_array_append_val(nodes, root);

    /* An imported stack may be of any depth, so the path is kept on the heap. */
    g_autoptr(GArray) path = g_array_new(FALSE, FALSE, sizeof(struct range));
    g_array_append_vals(path, &(struct range){.end = view->row_count}, 1);
    while (path->len) {
        struct range *parent = &g_array_index(path, struct range, path->len - 1);
        if (parent->next == parent->end) {
            g_array_set_size(path, path->len - 1);
            continue;
        }
        struct tree_node node = {.level = path->len, .start = parent->start};
        struct range children = {parent->next, sum_node(view, parent->next, parent->end, &node), node.start};
        parent->next = children.end;
        parent->start = add_saturating(parent->start, node.width);
        if ((double)node.width < min_share * (double)root.width)
            continue;
        if (view->rows[children.next].depth == node.level) {
            node.self = view->rows[children.next].value;
            node.other_self = view->rows[children.next++].other;
        }
        g_array_append_val(nodes, node);
        g_array_append_val(path, children);
    }
    return nodes;
}
