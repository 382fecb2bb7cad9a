#include "profile/view.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/interner.h"
#include "profile/row_sort.h"
#include "profile/selection.h"

#define NO_FRAME UINT32_MAX
#define MAX_DECIMALS 18

/* The frames that labels put before a stack. */
struct roots {
    bool known;
    view_frame process, thread;
};

/* One profile on its way into a view. */
struct source {
    const struct profile *profile;
    struct selection selection;
    int64_t factor;      /* brings counts to the view's number of decimals */
    view_frame *frames;  /* by frame; NO_FRAME until it is named */
    struct roots *roots; /* by label set */
};

/* The samples that differ only in what the view does not show, added up. */
struct group {
    struct group_key {
        uint32_t source;
        stack_id stack;
        view_frame process, thread, last;
    } key;
    int64_t value, other;
};

struct builder {
    struct view *view;
    const struct naming *naming;
    GString *name;
    struct interner *group_keys; /* numbered like `groups` */
    GArray *groups;
    size_t frame_bound; /* no more frames than this are in all rows together */
    size_t source_count;
    struct source sources[2]; /* the second is a difference's "before" */
};

static view_frame add_name(struct builder *builder, const char *name, enum frame_style style)
{
    return interner_add(builder->view->name_storage, name, strlen(name)) << VIEW_STYLE_BITS | style;
}

static struct roots roots_of(struct builder *builder, struct source *source, label_set_id labels)
{
    struct roots *roots = &source->roots[labels];
    if (!roots->known) {
        *roots = (struct roots){true, NO_FRAME, NO_FRAME};
        if (name_process(builder->name, source->profile, labels, builder->naming))
            roots->process = add_name(builder, builder->name->str, STYLE_ROOT);
        if (name_thread(builder->name, source->profile, labels, builder->naming))
            roots->thread = add_name(builder, builder->name->str, STYLE_ROOT);
    }
    return *roots;
}

static void name_stack(struct builder *builder, struct source *source, stack_id stack)
{
    size_t depth;
    const frame_id *frames = profile_stack(source->profile, stack, &depth);
    for (size_t i = 0; i < depth; i++) {
        if (source->frames[frames[i]] != NO_FRAME)
            continue;
        name_frame(builder->name, source->profile, frames[i], builder->naming);
        source->frames[frames[i]] =
            add_name(builder, builder->name->str, frame_style_of(profile_frame(source->profile, frames[i])));
    }
    builder->frame_bound += depth + 3;
}

static struct group *find_group(struct builder *builder, struct group_key key)
{
    if (!key.stack && key.process == NO_FRAME && key.thread == NO_FRAME && key.last == NO_FRAME)
        key.last = add_name(builder, NAME_UNKNOWN, STYLE_MARKER);
    uint32_t index = interner_add(builder->group_keys, &key, sizeof(key));
    if (index == builder->groups->len) {
        g_array_append_vals(builder->groups, &(struct group){.key = key}, 1);
        name_stack(builder, &builder->sources[key.source], key.stack);
    }
    return &g_array_index(builder->groups, struct group, index);
}

static void add_part(struct builder *builder, uint32_t source_index, const struct selection_part *part)
{
    struct source *source = &builder->sources[source_index];
    if (part->is_divisor && builder->view->kind != VIEW_CPI)
        return;
    view_frame last = part->last_frame ? add_name(builder, part->last_frame, STYLE_MARKER) : NO_FRAME;
    size_t count;
    const struct sample *samples = profile_samples(source->profile, &count);
    for (const struct sample *sample = samples; count > 0; sample++, count--) {
        int64_t value = sample->values[builder->view->measure];
        if (sample->event != part->event || !value)
            continue;
        struct roots roots = roots_of(builder, source, sample->labels);
        struct group *group = find_group(
            builder, (struct group_key){source_index, sample->stack, roots.process, roots.thread, last});
        int64_t *sum = source_index || part->is_divisor ? &group->other : &group->value;
        *sum = add_saturating(*sum, multiply_saturating(value, source->factor));
    }
}

static int compare_names(const void *a, const void *b, void *storage)
{
    return strcmp(interner_get(storage, *(const uint32_t *)a, NULL),
                  interner_get(storage, *(const uint32_t *)b, NULL));
}

/* Fills in the view's names, and returns the final number of each name in the storage. */
static uint32_t *sort_names(struct view *view)
{
    view->name_count = interner_count(view->name_storage);
    g_autofree uint32_t *order = g_new(uint32_t, view->name_count + 1);
    for (uint32_t i = 0; i < view->name_count; i++)
        order[i] = i;
    qsort_r(order, view->name_count, sizeof(*order), compare_names, view->name_storage);
    uint32_t *ranks = g_new(uint32_t, view->name_count + 1);
    view->names = g_new(const char *, view->name_count + 1);
    for (uint32_t rank = 0; rank < view->name_count; rank++) {
        ranks[order[rank]] = rank;
        view->names[rank] = interner_get(view->name_storage, order[rank], NULL);
    }
    return ranks;
}

static void push_frame(struct view_row *row, view_frame frame, const uint32_t *ranks)
{
    if (frame != NO_FRAME)
        row->frames[row->depth++] =
            ranks[view_frame_name(frame)] << VIEW_STYLE_BITS | view_frame_style(frame);
}

static void reverse_row(struct view_row *row)
{
    for (size_t low = 0, high = row->depth; low + 1 < high; low++, high--) {
        view_frame frame = row->frames[low];
        row->frames[low] = row->frames[high - 1];
        row->frames[high - 1] = frame;
    }
}

static void make_rows(struct builder *builder)
{
    struct view *view = builder->view;
    g_autofree uint32_t *ranks = sort_names(view);
    view->rows = g_new(struct view_row, builder->groups->len + 1);
    view_frame *next = view->frame_storage = g_new(view_frame, builder->frame_bound + 1);
    for (; view->row_count < builder->groups->len; view->row_count++) {
        const struct group *group = &g_array_index(builder->groups, struct group, view->row_count);
        const struct source *source = &builder->sources[group->key.source];
        struct view_row row = {next, .value = group->value, .other = group->other};
        size_t depth;
        const frame_id *frames = profile_stack(source->profile, group->key.stack, &depth);
        push_frame(&row, group->key.process, ranks);
        push_frame(&row, group->key.thread, ranks);
        for (size_t i = 0; i < depth; i++)
            push_frame(&row, source->frames[frames[i]], ranks);
        push_frame(&row, group->key.last, ranks);
        if (view->reversed)
            reverse_row(&row);
        next += row.depth;
        view->rows[view->row_count] = row;
    }
}

/* A merged row keeps the styles of its heaviest part. */
static void merge_rows(struct view *view)
{
    rows_sort(view->rows, view->row_count);
    size_t kept = 0;
    for (size_t i = 0; i < view->row_count; i++) {
        struct view_row row = view->rows[i];
        view->total = add_saturating(view->total, row.value);
        view->other_total = add_saturating(view->other_total, row.other);
        if (row.shared < row.depth) {
            view->rows[kept++] = row;
            continue;
        }
        view->rows[kept - 1].value = add_saturating(view->rows[kept - 1].value, row.value);
        view->rows[kept - 1].other = add_saturating(view->rows[kept - 1].other, row.other);
    }
    view->row_count = kept;
}

static void add_source(struct builder *builder, uint32_t index)
{
    struct source *source = &builder->sources[index];
    source->factor = 1;
    if (builder->view->measure == MEASURE_COUNT) {
        for (unsigned i = source->selection.event.count_decimals; i < builder->view->count_decimals; i++)
            source->factor *= 10;
    }
    size_t frame_count = profile_frame_count(source->profile) + 1;
    source->frames = memset(g_new(view_frame, frame_count), 0xff, frame_count * sizeof(view_frame));
    source->roots = g_new0(struct roots, profile_label_set_count(source->profile));
    for (size_t i = 0; i < source->selection.part_count; i++)
        add_part(builder, index, &source->selection.parts[i]);
}

static struct view *describe_view(const struct builder *builder, enum measure measure, bool reversed)
{
    const struct selection *selection = &builder->sources[0].selection;
    unsigned decimals =
        MAX(selection->event.count_decimals, builder->sources[1].selection.event.count_decimals);
    struct view *view = g_new(struct view, 1);
    *view = (struct view){
        .kind = builder->source_count == 2 ? VIEW_DIFFERENCE : VIEW_PLAIN,
        .event = g_strdup(selection->event.name),
        .title = g_strdup(selection->title),
        .measure = measure,
        .count_unit = g_strdup(selection->event.count_unit),
        .count_decimals = measure == MEASURE_COUNT ? MIN(decimals, MAX_DECIMALS) : 0,
        .reversed = reversed,
        .name_storage = interner_create(),
    };
    if (view->kind == VIEW_PLAIN && selection->part_count == 2 && selection->parts[1].is_divisor) {
        view->kind = VIEW_CPI;
        view->value_period = selection_period(builder->sources[0].profile, selection->parts[0].event);
        view->other_period = selection_period(builder->sources[0].profile, selection->parts[1].event);
    }
    return view;
}

/* `builder` has its sources' profiles and nothing else. */
static struct view *build(struct builder *builder, const char *event, const struct view_options *options,
                          GError **error)
{
    enum measure measure = MEASURE_COUNT;
    const char *measure_text = options->measure;
    for (size_t i = 0; i < builder->source_count; i++) {
        struct selection *selection = &builder->sources[i].selection;
        if (!selection_find(builder->sources[i].profile, event, selection, error) ||
            !selection_measure(&selection->event, measure_text, &measure, error))
            return NULL;
        measure_text = measure_name(measure);
    }
    AUTO(interner) group_keys = interner_create();
    g_autoptr(GArray) groups = g_array_new(FALSE, FALSE, sizeof(struct group));
    g_autoptr(GString) name = g_string_new(NULL);
    builder->group_keys = group_keys;
    builder->groups = groups;
    builder->name = name;
    builder->naming = &options->naming;
    builder->view = describe_view(builder, measure, options->reverse);
    for (uint32_t i = 0; i < builder->source_count; i++)
        add_source(builder, i);
    make_rows(builder);
    for (size_t i = 0; i < builder->source_count; i++) {
        g_free(builder->sources[i].frames);
        g_free(builder->sources[i].roots);
    }
    merge_rows(builder->view);
    return builder->view;
}

struct view *view_create(const struct profile *profile, const char *event, const struct view_options *options,
                         GError **error)
{
    return build(&(struct builder){.source_count = 1, .sources = {{.profile = profile}}}, event, options,
                 error);
}

/* Rounds the running sum, not each row, so that the totals end up equal and small stacks do not all vanish.
 */
static void normalize_before(struct view *view)
{
    if (view->other_total <= 0 || view->total <= 0)
        return;
    long double factor = (long double)view->total / view->other_total, sum = 0, rounded = 0;
    for (size_t i = 0; i < view->row_count; i++) {
        sum += view->rows[i].other * factor;
        long double step = roundl(sum) - rounded;
        view->rows[i].other = (int64_t)CLAMP(step, INT64_MIN, INT64_MAX);
        rounded += step;
    }
    view->other_total = view->total;
}

struct view *view_create_difference(const struct profile *before, const struct profile *after,
                                    const char *event, const struct view_options *options, bool normalize,
                                    GError **error)
{
    event = event ? event : selection_shared_default(before, after, error);
    if (!event)
        return NULL;
    struct builder builder = {.source_count = 2, .sources = {{.profile = after}, {.profile = before}}};
    struct view *view = build(&builder, event, options, error);
    if (view && normalize)
        normalize_before(view);
    return view;
}

void view_destroy(struct view *view)
{
    if (!view)
        return;
    g_free(view->event);
    g_free(view->title);
    g_free(view->count_unit);
    g_free(view->names);
    g_free(view->rows);
    g_free(view->frame_storage);
    interner_destroy(view->name_storage);
    g_free(view);
}
