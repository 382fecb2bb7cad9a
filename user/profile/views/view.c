#include "profile/views/view.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/interner.h"
#include "profile/model/level.h"
#include "profile/views/rows.h"
#include "profile/views/selection.h"

#define NO_FRAME UINT32_MAX
#define MAX_DECIMALS 18

/* One profile on its way into a view. */
struct source {
    const struct profile *profile;
    struct selection selection;
    int64_t factor;     /* brings counts to the view's number of decimals */
    view_frame *frames; /* by frame; NO_FRAME until it is named */
};

struct context_key {
    uint32_t source;
    view_frame process, thread, last; /* or NO_FRAME */
};

/* Most stacks have a single context, so the first part of each needs no hashing. The numbers are those of
 * parts, plus one. */
struct part_index {
    uint32_t *first;             /* by stack */
    struct interner *other_keys; /* a stack and a context */
    GArray *others;              /* numbered like the keys */
};

struct builder {
    struct view *view;
    const struct naming *naming;
    GString *name;
    struct interner *contexts; /* of struct context_key */
    GArray *parts;
    bool normalizes;
    size_t source_count;
    struct source sources[2]; /* the second is a difference's "before" */
};

static view_frame add_name(struct builder *builder, const char *name, enum frame_style style)
{
    return interner_add(builder->view->name_storage, name, strlen(name)) << VIEW_STYLE_BITS | style;
}

static uint32_t add_context(struct builder *builder, struct context_key key, const struct sample *sample)
{
    const struct profile *profile = builder->sources[key.source].profile;
    if (name_process(builder->name, profile, sample->labels, builder->naming))
        key.process = add_name(builder, builder->name->str, STYLE_ROOT);
    if (name_thread(builder->name, profile, sample->labels, builder->naming))
        key.thread = add_name(builder, builder->name->str, STYLE_ROOT);
    if (!sample->stack && key.process == NO_FRAME && key.thread == NO_FRAME && key.last == NO_FRAME)
        key.last = add_name(builder, NAME_UNKNOWN, STYLE_MARKER);
    return interner_add(builder->contexts, &key, sizeof(key));
}

static void add_part(struct builder *builder, struct source *source, stack_id stack, uint32_t context)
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
    g_array_append_vals(builder->parts, &(struct row_part){frames, (uint32_t)depth, .context = context}, 1);
}

static struct row_part *find_part(struct builder *builder, struct source *source, struct part_index *index,
                                  stack_id stack, uint32_t context)
{
    uint32_t *number = &index->first[stack];
    if (*number && g_array_index(builder->parts, struct row_part, *number - 1).context != context) {
        uint32_t other = interner_add(index->other_keys, (uint32_t[]){stack, context}, 2 * sizeof(uint32_t));
        g_array_set_size(index->others, interner_count(index->other_keys));
        number = &g_array_index(index->others, uint32_t, other);
    }
    if (!*number) {
        add_part(builder, source, stack, context);
        *number = builder->parts->len;
    }
    return &g_array_index(builder->parts, struct row_part, *number - 1);
}

static void add_event(struct builder *builder, uint32_t source_index, struct part_index *index,
                      const struct selection_part *event)
{
    struct source *source = &builder->sources[source_index];
    if (event->is_divisor && builder->view->kind != VIEW_CPI)
        return;
    struct context_key key = {source_index, NO_FRAME, NO_FRAME,
                              event->last_frame ? add_name(builder, event->last_frame, STYLE_MARKER)
                                                : NO_FRAME};
    /* Plus one; by label set, and by whether the stack is empty. */
    g_autofree uint32_t *contexts = g_new0(uint32_t, 2 * (size_t)profile_label_set_count(source->profile));
    g_autofree bool *counted = level_counted_windows(source->profile, event->event);
    uint32_t window_count = profile_window_count(source->profile);
    size_t count;
    const struct sample *samples = profile_samples(source->profile, &count);
    for (const struct sample *sample = samples; count > 0; sample++, count--) {
        int64_t value = sample->values[builder->view->measure];
        if (sample->event != event->event || !value || !counted[MIN(sample->window, window_count)])
            continue;
        uint32_t *context = &contexts[2 * (size_t)sample->labels + !sample->stack];
        if (!*context)
            *context = add_context(builder, key, sample) + 1;
        struct row_part *part = find_part(builder, source, index, sample->stack, *context - 1);
        int64_t *sum = source_index || event->is_divisor ? &part->other : &part->value;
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

static view_frame ranked(view_frame frame, const uint32_t *ranks)
{
    return frame == NO_FRAME ? frame
                             : ranks[view_frame_name(frame)] << VIEW_STYLE_BITS | view_frame_style(frame);
}

/* Rounds the running sum, not each part, so that the totals end up equal and small stacks do not all vanish.
 * The sum runs in the same order for a reversed view, so that a stack has one figure. */
static bool normalize_before(struct row_part *parts, size_t count, const struct row_context *contexts)
{
    int64_t total = 0, other_total = 0;
    for (size_t i = 0; i < count; i++) {
        total = add_saturating(total, parts[i].value);
        other_total = add_saturating(other_total, parts[i].other);
    }
    if (other_total <= 0 || total <= 0)
        return false;
    g_autofree struct row_place *places = rows_order(parts, count, contexts);
    long double sum = 0, rounded = 0;
    for (size_t i = 0; i < count; i++) {
        struct row_part *part = &parts[places[i].part];
        sum += part->other;
        long double step = roundl(sum * total / other_total) - rounded;
        part->other = (int64_t)CLAMP(step, INT64_MIN, INT64_MAX);
        rounded += step;
    }
    return true;
}

static void make_rows(struct builder *builder)
{
    g_autofree uint32_t *ranks = sort_names(builder->view);
    for (struct source *source = builder->sources; source < builder->sources + builder->source_count;
         source++) {
        for (frame_id id = 0; id < profile_frame_count(source->profile); id++)
            source->frames[id] = ranked(source->frames[id], ranks);
    }
    g_autofree struct row_context *contexts = g_new(struct row_context, interner_count(builder->contexts));
    for (uint32_t i = 0; i < interner_count(builder->contexts); i++) {
        const struct context_key *key = interner_get(builder->contexts, i, NULL);
        struct row_context context = {builder->sources[key->source].frames,
                                      .last_count = key->last != NO_FRAME, .last = ranked(key->last, ranks)};
        if (key->process != NO_FRAME)
            context.roots[context.root_count++] = ranked(key->process, ranks);
        if (key->thread != NO_FRAME)
            context.roots[context.root_count++] = ranked(key->thread, ranks);
        contexts[i] = context;
    }
    struct row_part *parts = (struct row_part *)builder->parts->data;
    builder->view->normalized = builder->normalizes && normalize_before(parts, builder->parts->len, contexts);
    rows_make(builder->view, parts, builder->parts->len, contexts);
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
    g_autofree uint32_t *first = g_new0(uint32_t, profile_stack_count(source->profile));
    AUTO(interner) other_keys = interner_create();
    g_autoptr(GArray) others = g_array_new(FALSE, TRUE, sizeof(uint32_t));
    for (size_t i = 0; i < source->selection.part_count; i++)
        add_event(builder, index, &(struct part_index){first, other_keys, others},
                  &source->selection.parts[i]);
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
        .is_sampled = selection->event.weighted || builder->sources[1].selection.event.weighted,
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

/* `builder` has its sources' profiles, `normalizes` and nothing else. */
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
    AUTO(interner) contexts = interner_create();
    g_autoptr(GArray) parts = g_array_new(FALSE, FALSE, sizeof(struct row_part));
    g_autoptr(GString) name = g_string_new(NULL);
    builder->contexts = contexts;
    builder->parts = parts;
    builder->name = name;
    builder->naming = &options->naming;
    builder->view = describe_view(builder, measure, options->reverse);
    for (uint32_t i = 0; i < builder->source_count; i++)
        add_source(builder, i);
    make_rows(builder);
    for (size_t i = 0; i < builder->source_count; i++)
        g_free(builder->sources[i].frames);
    return builder->view;
}

struct view *view_create(const struct profile *profile, const char *event, const struct view_options *options,
                         GError **error)
{
    return build(&(struct builder){.source_count = 1, .sources = {{.profile = profile}}}, event, options,
                 error);
}

struct view *view_create_difference(const struct profile *before, const struct profile *after,
                                    const char *event, const struct view_options *options, bool normalize,
                                    GError **error)
{
    event = event ? event : selection_shared_default(before, after, error);
    if (!event)
        return NULL;
    struct builder builder = {
        .normalizes = normalize, .source_count = 2, .sources = {{.profile = after}, {.profile = before}}};
    return build(&builder, event, options, error);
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
    g_free(view->changed_frames);
    interner_destroy(view->name_storage);
    g_free(view);
}

struct view_reader view_reader_start(const struct view *view)
{
    return (struct view_reader){g_new(view_frame, view->max_depth + 1), view->rows,
                                view->rows + view->row_count, view->changed_frames};
}

const struct view_row *view_reader_next(struct view_reader *reader)
{
    if (reader->next_row == reader->end)
        return NULL;
    const struct view_row *row = reader->next_row++;
    for (uint32_t at = row->unchanged; at < row->depth; at++)
        reader->frames[at] = *reader->next_frame++;
    return row;
}

void view_reader_clear(struct view_reader *reader)
{
    g_clear_pointer(&reader->frames, g_free);
}
