/* The sort is a merge sort with offset-value codes: each item knows where it first differs from the one
 * before it, and its name there. Stacks share long beginnings, and this way most comparisons are of two
 * numbers, with no visit to a stack somewhere else in memory. */
#include "profile/views/rows.h"

#include <string.h>

enum {
    PREFETCH_DISTANCE = 8,
    CACHE_LINE_BYTES = 64,
};

struct item {
    uint64_t code; /* of two that follow the same item, the lower comes first */
    const struct row_part *part;
};

/* A part's frames, in the view's direction. */
struct path {
    const frame_id *stack;
    const struct row_context *context;
    uint32_t stack_depth, depth;
    bool reversed;
};

struct layout {
    const struct row_context *contexts;
    bool reversed;
};

static struct path path_of(struct layout layout, const struct row_part *part)
{
    const struct row_context *context = &layout.contexts[part->context];
    return (struct path){part->stack, context, part->stack_depth,
                         context->root_count + part->stack_depth + context->last_count, layout.reversed};
}

static inline view_frame path_frame(const struct path *path, uint32_t at)
{
    const struct row_context *context = path->context;
    uint32_t from_root = path->reversed ? path->depth - 1 - at : at;
    uint32_t in_stack = from_root - context->root_count;
    if (in_stack < path->stack_depth)
        return context->frames[path->stack[in_stack]];
    return from_root < context->root_count ? context->roots[from_root] : context->last;
}

/* Passes over frames that are plainly the same, from `at` on. Most are, and this does not look them up. */
static inline uint32_t skip_identical(const struct path *a, const struct path *b, uint32_t at)
{
    if (a->context != b->context || a->reversed)
        return at;
    uint32_t root_count = a->context->root_count, limit = MIN(a->stack_depth, b->stack_depth);
    uint32_t in_stack = MAX(at, root_count) - root_count;
    while (in_stack + 4 <= limit &&
           memcmp(a->stack + in_stack, b->stack + in_stack, 4 * sizeof(frame_id)) == 0)
        in_stack += 4;
    while (in_stack < limit && a->stack[in_stack] == b->stack[in_stack])
        in_stack++;
    return root_count + in_stack;
}

static inline uint64_t code_at(const struct path *path, uint32_t shared)
{
    return (uint64_t)~shared << 32 |
           (shared < path->depth ? view_frame_name(path_frame(path, shared)) + 1 : 0);
}

static uint32_t code_shared(uint64_t code)
{
    return ~(uint32_t)(code >> 32);
}

/* For items with equal codes: whether `a` comes first. The other one gets its code for following that. */
G_GNUC_NO_INLINE static bool settle_tie(struct layout layout, struct item *a, struct item *b)
{
    struct path left = path_of(layout, a->part), right = path_of(layout, b->part);
    uint32_t at = skip_identical(&left, &right, code_shared(a->code)), limit = MIN(left.depth, right.depth);
    while (at < limit && view_frame_name(path_frame(&left, at) ^ path_frame(&right, at)) == 0)
        at = skip_identical(&left, &right, at + 1);
    uint64_t left_code = code_at(&left, at), right_code = code_at(&right, at);
    bool takes_a = left_code != right_code ? left_code < right_code : a->part->value >= b->part->value;
    (takes_a ? b : a)->code = takes_a ? right_code : left_code;
    return takes_a;
}

/* Throughout, the code of each run's first item refers to the item that was last put out. */
static void merge(struct layout layout, struct item *a, struct item *b, const struct item *b_end,
                  struct item *out)
{
    const struct item *a_end = b;
    while (a < a_end && b < b_end) {
        if (a->code == b->code) {
            *out++ = settle_tie(layout, a, b) ? *a++ : *b++;
            continue;
        }
        /* As arithmetic, since a branch here would be mispredicted half of the time. */
        ptrdiff_t takes_b = b->code < a->code;
        *out++ = a[(b - a) & -takes_b];
        a += 1 - takes_b;
        b += takes_b;
    }
    memcpy(out, a < a_end ? a : b, (a_end - a + (b_end - b)) * sizeof(*out));
}

/* Puts the parts in order in `into`. `spare` has room for as many. */
static void sort_into(struct layout layout, const struct row_part *parts, size_t count, struct item *into,
                      struct item *spare)
{
    if (count == 1) {
        struct path path = path_of(layout, parts);
        *into = (struct item){code_at(&path, 0), parts};
    } else if (count > 1) {
        size_t half = count / 2;
        sort_into(layout, parts, half, spare, into);
        sort_into(layout, parts + half, count - half, spare + half, into + half);
        merge(layout, spare, spare + half, spare + count, into);
    }
}

struct row_place *rows_order(const struct row_part *parts, size_t count, const struct row_context *contexts)
{
    g_autofree struct item *items = g_new(struct item, count + 1), *spare = g_new(struct item, count + 1);
    sort_into((struct layout){contexts, false}, parts, count, items, spare);
    struct row_place *places = g_new(struct row_place, count + 1);
    for (size_t i = 0; i < count; i++)
        places[i] = (struct row_place){(uint32_t)(items[i].part - parts), code_shared(items[i].code)};
    return places;
}

/* In sorted order, parts and stacks lie all over memory. It takes a part to find its stack. */
static void prefetch(const struct item *item, const struct item *end)
{
    if (end - item <= 2L * PREFETCH_DISTANCE)
        return;
    __builtin_prefetch(item[2L * PREFETCH_DISTANCE].part);
    const struct row_part *part = item[PREFETCH_DISTANCE].part;
    for (size_t at = 0; at < part->stack_depth; at += CACHE_LINE_BYTES / sizeof(frame_id))
        __builtin_prefetch(&part->stack[at]);
    __builtin_prefetch(&part->stack[part->stack_depth]);
}

/* Adds the row of `path`, after that of `before`. */
static void add_row(struct view *view, GArray *changed, const struct path *before, const struct path *path,
                    uint32_t shared)
{
    uint32_t unchanged = skip_identical(before, path, 0);
    while (unchanged < shared && path_frame(before, unchanged) == path_frame(path, unchanged))
        unchanged = skip_identical(before, path, unchanged + 1);
    guint next = changed->len;
    g_array_set_size(changed, next + path->depth - unchanged);
    for (uint32_t at = unchanged; at < path->depth; at++)
        g_array_index(changed, view_frame, next++) = path_frame(path, at);
    view->rows[view->row_count++] =
        (struct view_row){.depth = path->depth, .shared = shared, .unchanged = unchanged};
    view->max_depth = MAX(view->max_depth, path->depth);
}

void rows_make(struct view *view, const struct row_part *parts, size_t count,
               const struct row_context *contexts)
{
    struct layout layout = {contexts, view->reversed};
    g_autofree struct item *items = g_new(struct item, count + 1);
    /* A row is larger than an item, so the rows' memory serves the sort first. */
    view->rows = g_new0(struct view_row, count + 1);
    sort_into(layout, parts, count, items, (struct item *)view->rows);

    GArray *changed = g_array_new(FALSE, FALSE, sizeof(view_frame));
    const struct row_context no_context = {0};
    struct path before = {.context = &no_context};
    for (const struct item *item = items; item < items + count; item++) {
        prefetch(item, items + count);
        struct path path = path_of(layout, item->part);
        uint32_t shared = code_shared(item->code);
        if (shared < path.depth) {
            add_row(view, changed, &before, &path, shared);
            before = path;
        }
        struct view_row *row = &view->rows[view->row_count - 1];
        row->value = add_saturating(row->value, item->part->value);
        row->other = add_saturating(row->other, item->part->other);
        view->total = add_saturating(view->total, item->part->value);
        view->other_total = add_saturating(view->other_total, item->part->other);
    }
    view->changed_frames = (view_frame *)g_array_free(changed, FALSE);
}
