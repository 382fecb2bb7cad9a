/* The JSON that the viewer reads; viewer/model.js has its types. It travels with the viewer of the same
 * release, so it is no format to build on. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/interner.h"
#include "export/escape.h"
#include "export/figures.h"
#include "export/lines/viewer_places.h"
#include "export/palette.h"
#include "export/scope.h"
#include "export/viewer_text.h"
#include "export/viewer_timeline.h"
#include "export/writers.h"
#include "profile/analysis/quality.h"
#include "profile/model/level.h"
#include "profile/views/idle.h"
#include "profile/views/rows.h"

#define UNUSED UINT32_MAX
/* In sorted order, stacks and samples lie all over memory, so they are fetched this far ahead. */
#define AHEAD 8

struct document {
    const struct export_request *request;
    const struct profile *profile;
    FILE *out;
    GString *text;
    bool *shown; /* by event */
    bool *shown_stacks;
    uint32_t *stack_numbers; /* by stack, for those */
    uint32_t *frame_numbers; /* by frame, or UNUSED: the number of its place */
    uint32_t *label_numbers; /* by label set; UNUSED if no shown sample has it */
};

static void append_options(struct document *document)
{
    const struct export_options *options = document->request->options;
    const struct graph_options *graph = &options->graph;
    GString *text = document->text;
    viewer_append_member(text, "title", graph->title);
    viewer_append_member(text, "subtitle", graph->subtitle);
    viewer_append_member(text, "countName", graph->count_name);
    bool is_before = document->profile == document->request->before;
    viewer_append_member(text, "file", is_before ? options->before_file : options->after_file);
    g_autofree char *filters = scope_describe_filters(options);
    viewer_append_member(text, "filters", filters);
    g_string_append_printf(text, "\"frameHeight\":%u,\"%s\":%g,\"cpiMinSamples\":%d,\"defaults\":{",
                           graph->frame_height_px, graph->min_width_is_percent ? "minPercent" : "minPixels",
                           graph->min_width, CPI_MIN_SAMPLES);
    struct selection selection;
    if (selection_find(document->profile, document->request->event, &selection, NULL))
        viewer_append_member(text, "event", selection.event.name);
    viewer_append_member(text, "measure", options->view.measure);
    viewer_append_member(text, "colors", graph->palette);
    viewer_append_member(text, "reverse", options->view.reverse ? "1" : NULL);
    viewer_append_member(text, "icicle", graph->inverted ? "1" : NULL);
    viewer_append_member(text, "threads", options->view.naming.threads ? "1" : NULL);
    viewer_append_member(text, "pids", options->view.naming.pids ? "1" : NULL);
    viewer_append_member(text, "normalize", document->request->normalize ? "1" : NULL);
    viewer_close_list(text, '}');
}

static void append_palettes(GString *text)
{
    g_string_append(text, "\"styleNames\":[");
    for (enum frame_style style = 0; style < FRAME_STYLES; style++)
        g_string_append_printf(text, "\"%s\",", frame_style_name(style));
    viewer_close_list(text, ']');
    g_string_append_printf(
        text,
        "\"scale\":{\"low\":%u,\"middle\":%u,\"high\":%u,\"unknown\":%u},\"lockColor\":%u,\"palettes\":{",
        palette_diverging(-1), palette_diverging(0), palette_diverging(1), COLOR_NEUTRAL, COLOR_LOCK);
    for (size_t i = 0; palette_at(i); i++) {
        g_string_append_printf(text, "\"%s\":[", palette_at(i)->name);
        for (enum frame_style style = 0; style < FRAME_STYLES; style++) {
            struct color_range range = palette_range(palette_at(i), style);
            g_string_append_printf(text, "[%u,%u],", range.from, range.to);
        }
        viewer_close_list(text, ']');
    }
    viewer_close_list(text, '}');
}

static void append_windows(struct document *document)
{
    int64_t start_ns = profile_time_range(document->profile).start_unix_ns;
    g_string_append_printf(document->text, "\"startMs\":%" PRId64 ",\"windows\":[", start_ns / NS_PER_MS);
    for (window_id id = 0; id < profile_window_count(document->profile); id++) {
        struct window window = profile_window(document->profile, id);
        g_string_append_printf(document->text, "[%.3f,%.3f],",
                               (double)((uint64_t)window.start_unix_ns - (uint64_t)start_ns) / NS_PER_S,
                               (double)window.duration_ns / NS_PER_S);
    }
    viewer_close_list(document->text, ']');
    g_autofree window_id *successors = level_successors(document->profile);
    g_string_append(document->text, "\"successors\":[");
    for (window_id id = 0; id < profile_window_count(document->profile); id++)
        g_string_append_printf(document->text, "%d,", successors[id] == NO_WINDOW ? -1 : (int)successors[id]);
    viewer_close_list(document->text, ']');
}

static void append_parts(struct document *document, const struct selection *selection)
{
    GString *text = g_string_append(document->text, "\"parts\":[");
    for (const struct selection_part *part = selection->parts;
         part < selection->parts + selection->part_count; part++) {
        document->shown[part->event] = true;
        g_string_append_printf(text, "{\"source\":%u,\"divisor\":%s,\"period\":%" PRId64 ",", part->event,
                               part->is_divisor ? "true" : "false",
                               selection_period(document->profile, part->event));
        viewer_append_member(text, "last", part->last_frame);
        viewer_close_list(text, '}');
    }
    viewer_close_list(text, ']');
}

static void append_event(struct document *document, const char *name)
{
    struct selection selection;
    if (!selection_find(document->profile, name, &selection, NULL))
        return;
    const struct event *event = &selection.event;
    struct quality quality = quality_of(document->profile, &selection);
    GString *text = g_string_append_c(document->text, '{');
    viewer_append_member(text, "name", event->name);
    viewer_append_member(text, "title", selection.title);
    viewer_append_member(text, "unit", event->count_unit);
    viewer_append_member(text, "measure", measure_name(event->default_measure));
    viewer_append_member(text, "palette", palette_of_event(event->name)->name);
    if (event_has_trait(event->name, EVENT_IS_LEVEL))
        g_string_append(text, "\"level\":true,");
    g_string_append_printf(text,
                           "\"decimals\":%u,\"weighted\":%s,\"lost\":%" PRId64
                           ",\"whole\":%.5f,\"named\":%.5f,\"measures\":[",
                           event->count_decimals, event->weighted ? "true" : "false", quality.lost,
                           quality.whole_stacks, quality.named_frames);
    for (enum measure measure = 0; measure < MEASURE_KINDS; measure++) {
        if (event->measures & MEASURE_BIT(measure))
            g_string_append_printf(text, "\"%s\",", measure_name(measure));
    }
    viewer_close_list(text, ']');
    append_parts(document, &selection);
    viewer_close_list(text, '}');
}

static void append_events(struct document *document)
{
    g_auto(GStrv) names = selection_names(document->profile);
    const char *chosen = document->request->event;
    g_string_append(document->text, "\"events\":[");
    for (char **name = names; *name; name++)
        append_event(document, *name);
    if (!names[0] || (chosen && !g_strv_contains((const char *const *)names, chosen)))
        append_event(document, chosen);
    viewer_close_list(document->text, ']');
}

/* Marks the stacks that shown samples use, and lists their label sets. */
static void append_label_sets(struct document *document)
{
    size_t count;
    const struct sample *samples = profile_samples(document->profile, &count);
    uint32_t used = 0;
    g_string_append(document->text, "\"labels\":[");
    for (size_t i = 0; i < count; i++) {
        if (!document->shown[samples[i].event])
            continue;
        document->shown_stacks[samples[i].stack] = true;
        if (document->label_numbers[samples[i].labels] == UNUSED) {
            document->label_numbers[samples[i].labels] = used++;
            viewer_append_labels(document->text, document->profile, samples[i].labels);
        }
    }
    viewer_close_list(document->text, ']');
}

static uint32_t *unused_numbers(size_t count)
{
    return memset(g_new(uint32_t, count + 1), 0xff, count * sizeof(uint32_t));
}

/* Writes each distinct pair of a name and a style once, and then their places. */
static void append_frames(struct document *document, const GArray *stacks)
{
    AUTO(interner) seen = interner_create();
    AUTO(viewer_places) places = viewer_places_create();
    g_autoptr(GString) name = g_string_new(NULL), styles = g_string_new(NULL);
    g_string_append(document->text, "\"names\":[");
    for (guint i = 0; i < stacks->len; i++) {
        size_t depth;
        const frame_id *frames = profile_stack(document->profile, g_array_index(stacks, stack_id, i), &depth);
        for (; depth > 0; depth--, frames++) {
            if (document->frame_numbers[*frames] != UNUSED)
                continue;
            name_frame(name, document->profile, *frames, &document->request->options->view.naming);
            enum frame_style style = frame_style_of(profile_frame(document->profile, *frames));
            g_string_append_c(g_string_append_c(name, '\0'), (char)style);
            uint32_t number = interner_add(seen, name->str, name->len);
            document->frame_numbers[*frames] = viewer_places_add(places, document->profile, *frames, number);
            if (number < styles->len)
                continue;
            viewer_append_packed(styles, style);
            escape_json(document->text, name->str);
            g_string_append_c(document->text, ',');
        }
    }
    viewer_close_list(document->text, ']');
    g_string_append_printf(document->text, "\"styles\":\"%s\",", styles->str);
    viewer_places_append(places, document->request, document->text);
}

static struct row_part *parts_of(const struct profile *profile, const GArray *stacks)
{
    struct row_part *parts = g_new(struct row_part, stacks->len + 1);
    for (guint i = 0; i < stacks->len; i++) {
        size_t depth;
        const frame_id *stack = profile_stack(profile, g_array_index(stacks, stack_id, i), &depth);
        parts[i] = (struct row_part){stack, .stack_depth = (uint32_t)depth};
    }
    return parts;
}

/* In the order in which they are shown. */
static struct row_place *order_parts(const struct document *document, const struct row_part *parts,
                                     size_t count)
{
    g_autofree view_frame *frames = g_new(view_frame, profile_frame_count(document->profile) + 1);
    for (frame_id id = 0; id < profile_frame_count(document->profile); id++)
        frames[id] = document->frame_numbers[id] << VIEW_STYLE_BITS;
    return rows_order(parts, count, &(struct row_context){.frames = frames});
}

static bool *judge_idle(const struct profile *profile, const GArray *stacks)
{
    AUTO(idle_judge) judge = idle_judge_create(profile);
    bool *is_idle = g_new(bool, stacks->len + 1);
    for (guint i = 0; i < stacks->len; i++)
        is_idle[i] = idle_judge_stack(judge, g_array_index(stacks, stack_id, i));
    return is_idle;
}

/* Each stack is the number of frames that it shares with the one before, the number of others, and those. */
static void append_stacks(struct document *document)
{
    g_autoptr(GArray) stacks = g_array_new(FALSE, FALSE, sizeof(stack_id));
    for (stack_id id = 0; id < profile_stack_count(document->profile); id++) {
        if (document->shown_stacks[id])
            g_array_append_val(stacks, id);
    }
    append_frames(document, stacks);
    g_autofree struct row_part *parts = parts_of(document->profile, stacks);
    g_autofree struct row_place *places = order_parts(document, parts, stacks->len);
    g_autofree bool *is_idle = judge_idle(document->profile, stacks);

    g_autoptr(GString) idle = g_string_new(NULL);
    size_t stack_count = 0, frame_count = 0;
    GString *text = g_string_append(document->text, "\"stacks\":\"");
    for (guint i = 0; i < stacks->len; i++) {
        if (i + 2 * AHEAD < stacks->len) {
            __builtin_prefetch(&parts[places[i + 2 * AHEAD].part]);
            __builtin_prefetch(parts[places[i + AHEAD].part].stack + places[i + AHEAD].shared);
        }
        size_t shared = places[i].shared, depth = parts[places[i].part].stack_depth;
        const frame_id *frames = parts[places[i].part].stack;
        if (i == 0 || shared < depth) {
            viewer_append_packed(text, shared);
            viewer_append_packed(text, depth - shared);
            for (size_t at = shared; at < depth; at++)
                viewer_append_packed(text, document->frame_numbers[frames[at]]);
            viewer_append_packed(idle, is_idle[places[i].part]);
            stack_count++;
            frame_count += depth;
            writer_flush_if_large(text, document->out);
        }
        document->stack_numbers[g_array_index(stacks, stack_id, places[i].part)] = stack_count - 1;
    }
    g_string_append_printf(text, "\",\"idle\":\"%s\",\"stackCount\":%zu,\"frameCount\":%zu,", idle->str,
                           stack_count, frame_count);
}

/* In the order of their stacks, so that the viewer finds the rows of one subtree close together in memory. It
 * is a counting sort. */
static GPtrArray *samples_of(const struct document *document, event_id event)
{
    GPtrArray *chosen = g_ptr_array_new();
    if (!document->shown[event])
        return chosen;
    size_t count, stack_count = profile_stack_count(document->profile);
    const struct sample *samples = profile_samples(document->profile, &count);
    g_autofree uint32_t *starts = g_new0(uint32_t, stack_count + 1);
    for (size_t i = 0; i < count; i++) {
        if (samples[i].event == event)
            starts[document->stack_numbers[samples[i].stack] + 1]++;
    }
    for (size_t number = 0; number < stack_count; number++)
        starts[number + 1] += starts[number];
    g_ptr_array_set_size(chosen, (int)starts[stack_count]);
    for (size_t i = 0; i < count; i++) {
        if (samples[i].event == event)
            chosen->pdata[starts[document->stack_numbers[samples[i].stack]]++] = (void *)&samples[i];
    }
    return chosen;
}

static void append_source(struct document *document, event_id id)
{
    const struct event *event = profile_event(document->profile, id);
    g_autoptr(GPtrArray) chosen = samples_of(document, id);
    const struct sample *const *samples = (const struct sample *const *)chosen->pdata;
    GString *text = g_string_append(document->text, "{\"keys\":\"");
    for (guint i = 0; i < chosen->len; i++) {
        __builtin_prefetch(samples[MIN(i + 2 * AHEAD, chosen->len - 1)]);
        viewer_append_packed(text, document->stack_numbers[samples[i]->stack]);
        viewer_append_packed(text, document->label_numbers[samples[i]->labels]);
        viewer_append_packed(text, samples[i]->window);
        writer_flush_if_large(text, document->out);
    }
    g_string_append_printf(text, "\",\"canIdle\":%s,",
                           event_has_trait(event->name, EVENT_IS_WAIT) ? "true" : "false");
    for (enum measure measure = 0; measure < MEASURE_KINDS; measure++) {
        if (!(event->measures & MEASURE_BIT(measure)))
            continue;
        g_string_append_printf(text, "\"%s\":[", measure_name(measure));
        for (guint i = 0; i < chosen->len; i++) {
            __builtin_prefetch(&samples[MIN(i + 2 * AHEAD, chosen->len - 1)]->values[measure]);
            /* Before the figure, so that the last comma is still there for viewer_close_list. */
            writer_flush_if_large(text, document->out);
            figure_append_decimal(text, samples[i]->values[measure], 0);
            g_string_append_c(text, ',');
        }
        viewer_close_list(text, ']');
    }
    viewer_close_list(text, '}');
}

bool viewer_data_write(const struct export_request *request, FILE *out, GError **error)
{
    const struct profile *profile = request->profile;
    struct selection selection;
    if (!selection_find(profile, request->event, &selection, error))
        return false;
    g_autoptr(GString) text = g_string_new("{");
    g_autofree bool *shown = g_new0(bool, profile_event_count(profile) + 1);
    g_autofree uint32_t *stack_numbers = unused_numbers(profile_stack_count(profile));
    g_autofree uint32_t *label_numbers = unused_numbers(profile_label_set_count(profile));
    g_autofree uint32_t *frame_numbers = unused_numbers(profile_frame_count(profile));
    g_autofree bool *shown_stacks = g_new0(bool, profile_stack_count(profile));
    struct document document = {request,      profile,       out,           text,         shown,
                                shown_stacks, stack_numbers, frame_numbers, label_numbers};
    append_options(&document);
    append_palettes(text);
    g_string_append(text, "\"facts\":");
    viewer_append_labels(text, profile, profile_facts(profile));
    append_windows(&document);
    append_events(&document);
    append_label_sets(&document);
    /* A difference has no timeline to show. */
    if (!request->before)
        viewer_timeline_find_stacks(profile, shown_stacks);
    append_stacks(&document);
    if (!request->before)
        viewer_timeline_append(profile, (struct viewer_numbers){stack_numbers, frame_numbers}, text, out);
    g_string_append(text, "\"sources\":[");
    for (event_id event = 0; event < profile_event_count(profile); event++)
        append_source(&document, event);
    viewer_close_list(text, ']');
    text->str[text->len - 1] = '}';
    writer_flush(text, out);
    return true;
}
