#include "profile/views/tree.h"

/* The rows are sorted, so one pass makes the tree: a node opens at the first row that has it, and closes at
 * the first that does not. */
struct open_node {
    guint index;        /* among the nodes */
    int64_t next_start; /* of a child; what is left over, its self, lies to the right */
    int64_t style_widths[FRAME_STYLES];
};

struct walk {
    const struct view *view;
    double min_width;
    GArray *nodes;
    GArray *path; /* of struct open_node, by level */
};

static int64_t row_width(const struct view *view, const struct view_row *row)
{
    return add_saturating(MAX(row->value, 0), view->kind == VIEW_DIFFERENCE ? MAX(row->other, 0) : 0);
}

static struct open_node *open_at(const struct walk *walk, size_t level)
{
    return &g_array_index(walk->path, struct open_node, level);
}

static struct tree_node *innermost(const struct walk *walk)
{
    return &g_array_index(walk->nodes, struct tree_node, open_at(walk, walk->path->len - 1)->index);
}

static void open_node(struct walk *walk, struct tree_node node)
{
    g_array_append_vals(walk->path, &(struct open_node){walk->nodes->len, .next_start = node.start}, 1);
    g_array_append_val(walk->nodes, node);
}

static void add_to_innermost(struct walk *walk, int64_t value, int64_t other, int64_t width)
{
    struct open_node *open = open_at(walk, walk->path->len - 1);
    open->next_start = add_saturating(open->next_start, width);
    struct tree_node *node = innermost(walk);
    node->value = add_saturating(node->value, value);
    node->other = add_saturating(node->other, other);
    node->width = add_saturating(node->width, width);
}

static void close_node(struct walk *walk)
{
    const struct open_node *open = open_at(walk, walk->path->len - 1);
    struct tree_node *node = innermost(walk);
    for (enum frame_style style = 0; style < FRAME_STYLES; style++) {
        if (open->style_widths[style] > open->style_widths[node->style])
            node->style = style;
    }
    guint index = open->index;
    g_array_set_size(walk->path, walk->path->len - 1);
    add_to_innermost(walk, node->value, node->other, node->width);
    if ((double)node->width < walk->min_width)
        g_array_set_size(walk->nodes, index);
}

static void add_row(struct walk *walk, const struct view_row *row, const view_frame *frames,
                    uint32_t shared_with_next)
{
    int64_t width = row_width(walk->view, row);
    /* The frames that a narrow row has to itself would be dropped at once. */
    uint32_t depth = (double)width < walk->min_width ? MAX(row->shared, shared_with_next) : row->depth;
    for (uint32_t at = row->shared; at < depth; at++) {
        const char *name = walk->view->names[view_frame_name(frames[at])];
        open_node(walk, (struct tree_node){name, at + 1, view_frame_style(frames[at]),
                                           .start = open_at(walk, at)->next_start});
    }
    for (uint32_t at = 0; at < depth; at++) {
        int64_t *style_width = &open_at(walk, at + 1)->style_widths[view_frame_style(frames[at])];
        *style_width = add_saturating(*style_width, width);
    }
    add_to_innermost(walk, row->value, row->other, width);
    if (depth == row->depth) {
        innermost(walk)->self = row->value;
        innermost(walk)->other_self = row->other;
        open_at(walk, depth)->next_start = innermost(walk)->start;
    }
    while (walk->path->len > shared_with_next + 1)
        close_node(walk);
}

GArray *tree_nodes(const struct view *view, double min_share)
{
    int64_t total_width = 0;
    for (size_t i = 0; i < view->row_count; i++)
        total_width = add_saturating(total_width, row_width(view, &view->rows[i]));
    g_autoptr(GArray) path = g_array_new(FALSE, FALSE, sizeof(struct open_node));
    struct walk walk = {view, min_share * (double)total_width,
                        g_array_new(FALSE, FALSE, sizeof(struct tree_node)), path};
    open_node(&walk, (struct tree_node){.name = "all", .style = STYLE_ROOT});
    g_auto(ViewReader) reader = view_reader_start(view);
    for (const struct view_row *row; (row = view_reader_next(&reader));)
        add_row(&walk, row, reader.frames, row + 1 < reader.end ? row[1].shared : 0);
    return walk.nodes;
}
