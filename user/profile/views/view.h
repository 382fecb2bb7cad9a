/* A view: one measure of one event, as distinct stacks of names in sorted order. Folded text is its rows, and
 * graphs and tables are sums over them. It does not refer to its profile once it is made. */
#pragma once

#include "profile/views/naming.h"

struct view_options {
    struct naming naming;
    bool reverse;
    char *measure; /* NULL: the event's default */
};

/* A name's number and a style in one word. Names are numbered in the order of their bytes. */
typedef uint32_t view_frame;
#define VIEW_STYLE_BITS 4

static inline uint32_t view_frame_name(view_frame frame)
{
    return frame >> VIEW_STYLE_BITS;
}

static inline enum frame_style view_frame_style(view_frame frame)
{
    return frame & ((1U << VIEW_STYLE_BITS) - 1);
}

/* For its frames, see struct view_reader. */
struct view_row {
    uint32_t depth;     /* at least 1 */
    uint32_t shared;    /* how many frames at its start have the names of those in the row before */
    uint32_t unchanged; /* how many have their styles too */
    int64_t value;
    int64_t other; /* see enum view_kind */
};

enum view_kind {
    VIEW_PLAIN,
    VIEW_CPI,        /* `value` is cycles and `other` instructions */
    VIEW_DIFFERENCE, /* `value` is after and `other` before */
};

struct view {
    enum view_kind kind;
    char *event;
    char *title;
    enum measure measure;
    char *count_unit;
    unsigned count_decimals;
    bool reversed;
    bool is_sampled; /* some stacks stand for several occurrences */
    bool normalized; /* `other` is scaled */
    /* For VIEW_CPI: what one sample adds to `value` and to `other`. */
    int64_t value_period, other_period;

    const char **names;
    uint32_t name_count;
    struct view_row *rows; /* a stack comes before those that it is the start of */
    size_t row_count;
    uint32_t max_depth;
    int64_t total, other_total;

    struct interner *name_storage;
    view_frame *changed_frames; /* of each row in turn, those after its unchanged ones */
};

/* `event` as for selection_find. To drop samples first, see profile/views/filter.h. */
struct view *view_create(const struct profile *profile, const char *event, const struct view_options *options,
                         GError **error);

/* With `normalize`, the values of `before` are scaled to the total of `after`. */
struct view *view_create_difference(const struct profile *before, const struct profile *after,
                                    const char *event, const struct view_options *options, bool normalize,
                                    GError **error);

void view_destroy(struct view *view);
DEFINE_AUTO(view, view_destroy)

/* Goes through the rows in order: `g_auto(ViewReader) reader = view_reader_start(view);`. */
typedef struct view_reader {
    view_frame *frames; /* of the row last read: outermost first, unless reversed */
    const struct view_row *next_row, *end;
    const view_frame *next_frame;
} ViewReader;

struct view_reader view_reader_start(const struct view *view);
/* NULL after the last. */
const struct view_row *view_reader_next(struct view_reader *reader);
void view_reader_clear(struct view_reader *reader);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ViewReader, view_reader_clear)
