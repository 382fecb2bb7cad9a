#include "export/pprof.h"

#include <stdlib.h>
#include <string.h>

#include "base/gzip.h"
#include "base/interner.h"
#include "base/protobuf_writer.h"
#include "export/pprof_timeline.h"
#include "profile/model/level.h"
#include "profile/model/recording.h"
#include "profile/views/selection.h"

#define PIECE_BYTES (1 << 20)
/* Samples are sorted so that repeats lie close; higher levels then gain a tenth for thrice the time. */
#define GZIP_LEVEL 2

/* Each table is numbered in order of first use, so the file holds nothing that no sample needs. */
struct encoder {
    const struct profile *profile;
    struct interner *strings;
    struct interner *mappings;  /* struct mapping */
    struct interner *functions; /* struct frame, less what belongs to a location */
    struct interner *locations; /* runs of frames: one, and those inlined into it */
    uint32_t *lone_locations;   /* by frame: the ID of the location that has it alone, or 0 */
    uint32_t *first_columns;    /* by event */
    uint32_t column_count;
    GPtrArray *counted; /* by event, as from level_counted_windows */
    const struct pprof_options *options;
    GString *message;         /* what `gzip` has not been given yet */
    struct gzip_stream *gzip; /* or NULL */
};

struct mapping {
    string_id module, build_id;
    uint64_t limit;
};

static void flush_if_large(struct encoder *encoder)
{
    if (encoder->gzip && encoder->message->len >= PIECE_BYTES)
        gzip_stream_add(encoder->gzip, encoder->message);
}

static void put_text(struct encoder *encoder, unsigned field, const char *text)
{
    protobuf_put_uint(encoder->message, field, interner_add(encoder->strings, text, strlen(text)));
}

static void put_string(struct encoder *encoder, unsigned field, string_id id)
{
    put_text(encoder, field, profile_string(encoder->profile, id));
}

static void put_value_type(struct encoder *encoder, unsigned field, const char *name, const char *unit)
{
    size_t begun = protobuf_begin(encoder->message, field);
    put_text(encoder, PPROF_VALUE_TYPE_NAME, name);
    put_text(encoder, PPROF_VALUE_TYPE_UNIT, unit);
    protobuf_end(encoder->message, begun);
}

static void put_labels(struct encoder *encoder, unsigned field, label_set_id id)
{
    size_t count;
    const struct label *labels = profile_labels(encoder->profile, id, &count);
    for (size_t i = 0; i < count; i++) {
        size_t begun = protobuf_begin(encoder->message, field);
        put_string(encoder, PPROF_LABEL_KEY, labels[i].key);
        put_string(encoder, PPROF_LABEL_STRING, labels[i].value);
        protobuf_end(encoder->message, begun);
    }
}

char *pprof_sample_type(const struct event *event, enum measure measure)
{
    bool is_cpu = strcmp(event->name, "cpu") == 0;
    if (is_cpu && measure != MEASURE_BYTES)
        return g_strdup(measure == MEASURE_COUNT ? "samples" : "cpu");
    char *name = measure == event->default_measure
                     ? g_strdup(event->name)
                     : g_strconcat(event->name, "_", measure_name(measure), NULL);
    return g_strcanon(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS, '_');
}

const char *pprof_memory_type(const struct event *event, enum measure measure)
{
    if (measure == MEASURE_TIME)
        return NULL;
    if (strcmp(event->name, "inuse") == 0 || strcmp(event->name, "heap") == 0)
        return measure == MEASURE_BYTES ? "inuse_space" : "inuse_objects";
    if (strcmp(event->name, "alloc") == 0 || strcmp(event->name, "malloc") == 0)
        return measure == MEASURE_BYTES ? "alloc_space" : "alloc_objects";
    return NULL;
}

static char *sample_unit(const struct event *event, enum measure measure)
{
    if (measure == MEASURE_COUNT && event->count_decimals)
        return g_strdup_printf("count_times_1e%u", event->count_decimals);
    return g_strdup(measure == MEASURE_COUNT ? "count" : measure == MEASURE_TIME ? "nanoseconds" : "bytes");
}

static void put_sample_types(struct encoder *encoder, const struct pprof_options *options)
{
    struct selection shown;
    if (!selection_find(encoder->profile, options->default_event, &shown, NULL) &&
        !selection_find(encoder->profile, NULL, &shown, NULL))
        shown.part_count = 0;
    enum measure shown_measure =
        options->has_default_measure ? options->default_measure : shown.event.default_measure;
    g_autoptr(GHashTable) taken = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (event_id id = 0; id < profile_event_count(encoder->profile); id++) {
        const struct event *event = profile_event(encoder->profile, id);
        encoder->first_columns[id] = encoder->column_count;
        for (enum measure measure = 0; measure < MEASURE_KINDS; measure++) {
            if (!(event->measures & MEASURE_BIT(measure)))
                continue;
            const char *memory_type = options->memory_types ? pprof_memory_type(event, measure) : NULL;
            g_autofree char *usual = memory_type ? g_strdup(memory_type) : pprof_sample_type(event, measure);
            g_autofree char *unit = sample_unit(event, measure);
            encoder->column_count++;
            char *name = g_hash_table_contains(taken, usual)
                             ? g_strdup_printf("%s_%u", usual, encoder->column_count)
                             : g_strdup(usual);
            put_value_type(encoder, PPROF_PROFILE_SAMPLE_TYPE, name, unit);
            if (shown.part_count && id == shown.parts[0].event && measure == shown_measure)
                put_text(encoder, PPROF_PROFILE_DEFAULT_SAMPLE_TYPE, name);
            g_hash_table_add(taken, name);
        }
    }
    /* pprof refuses to show a profile without any. */
    if (encoder->column_count == 0)
        put_value_type(encoder, PPROF_PROFILE_SAMPLE_TYPE, "samples", "count");
}

static void put_times_and_period(struct encoder *encoder)
{
    struct window whole = profile_time_range(encoder->profile);
    protobuf_put_uint(encoder->message, PPROF_PROFILE_TIME_NS, whole.start_unix_ns);
    protobuf_put_uint(encoder->message, PPROF_PROFILE_DURATION_NS, whole.duration_ns);
    event_id cpu;
    if (profile_find_event(encoder->profile, "cpu", &cpu)) {
        put_value_type(encoder, PPROF_PROFILE_PERIOD_TYPE, "cpu", "nanoseconds");
        protobuf_put_uint(encoder->message, PPROF_PROFILE_PERIOD,
                          profile_event(encoder->profile, cpu)->period);
    } else if (encoder->options->memory_types) {
        put_value_type(encoder, PPROF_PROFILE_PERIOD_TYPE, "space", "bytes");
        protobuf_put_uint(encoder->message, PPROF_PROFILE_PERIOD, 1);
    }
}

/* For the tools that skip a recording's own fields. */
static void put_comments(struct encoder *encoder)
{
    for (event_id id = 0; id < profile_event_count(encoder->profile); id++) {
        const struct event *event = profile_event(encoder->profile, id);
        g_autofree char *comment = event->weighted ? g_strconcat("sampled: ", event->name, NULL) : NULL;
        if (comment)
            put_text(encoder, PPROF_PROFILE_COMMENT, comment);
    }
}

static void put_event(struct encoder *encoder, event_id id)
{
    const struct event *event = profile_event(encoder->profile, id);
    GString *out = encoder->message;
    size_t begun = protobuf_begin(out, RECORDING_EVENT);
    put_text(encoder, RECORDING_EVENT_NAME, event->name);
    protobuf_put_uint(out, RECORDING_EVENT_MEASURES, event->measures);
    protobuf_put_uint(out, RECORDING_EVENT_FIRST_COLUMN, encoder->first_columns[id]);
    protobuf_put_uint(out, RECORDING_EVENT_DEFAULT_MEASURE, event->default_measure);
    put_text(encoder, RECORDING_EVENT_COUNT_UNIT, event->count_unit);
    protobuf_put_uint(out, RECORDING_EVENT_COUNT_DECIMALS, event->count_decimals);
    protobuf_put_uint(out, RECORDING_EVENT_PERIOD, event->period);
    protobuf_put_uint(out, RECORDING_EVENT_WEIGHTED, event->weighted);
    size_t losses = protobuf_begin(out, RECORDING_EVENT_LOST);
    for (enum loss_cause cause = 0; cause < LOSS_CAUSES; cause++)
        varint_append(out, event->lost[cause]);
    protobuf_end(out, losses);
    protobuf_end(out, begun);
}

/* Whether `inner` can be a further line of the location that holds `outer`. */
static bool shares_location(const struct frame *outer, const struct frame *inner)
{
    return (inner->flags & FRAME_INLINED) && inner->module == outer->module &&
           inner->build_id == outer->build_id && inner->address == outer->address;
}

/* Most locations are one frame, and those need no hashing. */
static uint32_t location_id(struct encoder *encoder, const frame_id *frames, size_t count)
{
    uint32_t unknown = 0, *id = count == 1 ? &encoder->lone_locations[*frames] : &unknown;
    if (!*id)
        *id = 1 + interner_add(encoder->locations, frames, count * sizeof(*frames));
    return *id;
}

/* The body of a sample's field of locations, innermost first. */
static void encode_stack(struct encoder *encoder, stack_id stack, GString *out)
{
    size_t end;
    const frame_id *frames = profile_stack(encoder->profile, stack, &end);
    g_string_truncate(out, 0);
    while (end > 0) {
        size_t start = end - 1;
        while (start > 0 && shares_location(profile_frame(encoder->profile, frames[start - 1]),
                                            profile_frame(encoder->profile, frames[start])))
            start--;
        varint_append(out, location_id(encoder, frames + start, end - start));
        end = start;
    }
}

static void lend_labels(void *encoder, unsigned field, label_set_id labels)
{
    put_labels(encoder, field, labels);
}

static void lend_stack(void *data, unsigned field, stack_id stack)
{
    struct encoder *encoder = data;
    g_autoptr(GString) locations = g_string_new(NULL);
    encode_stack(encoder, stack, locations);
    protobuf_put_bytes(encoder->message, field, locations->str, locations->len);
}

static void put_recording(struct encoder *encoder)
{
    GString *out = encoder->message;
    size_t recording = protobuf_begin(out, PPROF_PROFILE_RECORDING);
    protobuf_put_uint(out, RECORDING_FORMAT_VERSION, RECORDING_VERSION);
    for (event_id id = 0; id < profile_event_count(encoder->profile); id++)
        put_event(encoder, id);
    for (window_id id = 0; id < profile_window_count(encoder->profile); id++) {
        struct window window = profile_window(encoder->profile, id);
        size_t begun = protobuf_begin(out, RECORDING_WINDOW);
        protobuf_put_uint(out, RECORDING_WINDOW_START_UNIX_NS, window.start_unix_ns);
        protobuf_put_uint(out, RECORDING_WINDOW_DURATION_NS, window.duration_ns);
        protobuf_end(out, begun);
    }
    put_labels(encoder, RECORDING_FACT, profile_facts(encoder->profile));
    pprof_put_timeline(out, encoder->profile, (struct pprof_tables){lend_labels, lend_stack, encoder});
    protobuf_end(out, recording);
}

static void put_values(struct encoder *encoder, unsigned field, const struct sample *sample)
{
    GString *out = encoder->message;
    size_t begun = protobuf_begin(out, field);
    uint32_t column = 0;
    for (; column < encoder->first_columns[sample->event]; column++)
        g_string_append_c(out, 0);
    for (enum measure measure = 0; measure < MEASURE_KINDS; measure++) {
        if (profile_event(encoder->profile, sample->event)->measures & MEASURE_BIT(measure)) {
            varint_append(out, sample->values[measure]);
            column++;
        }
    }
    for (; column < encoder->column_count; column++)
        g_string_append_c(out, 0);
    protobuf_end(out, begun);
}

static int compare_samples(const void *left, const void *right)
{
    const struct sample *a = *(const struct sample *const *)left, *b = *(const struct sample *const *)right;
    const uint32_t keys[][2] = {
        {a->stack, b->stack}, {a->labels, b->labels}, {a->event, b->event}, {a->window, b->window}};
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        if (keys[i][0] != keys[i][1])
            return keys[i][0] < keys[i][1] ? -1 : 1;
    }
    return 0;
}

static void put_samples(struct encoder *encoder)
{
    size_t count;
    const struct sample *samples = profile_samples(encoder->profile, &count);
    g_autofree const struct sample **sorted = g_new(const struct sample *, count + 1);
    for (size_t i = 0; i < count; i++)
        sorted[i] = &samples[i];
    qsort(sorted, count, sizeof(const struct sample *), compare_samples);
    g_autoptr(GString) stack = g_string_new(NULL), labels = g_string_new(NULL);
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || sorted[i]->stack != sorted[i - 1]->stack)
            encode_stack(encoder, sorted[i]->stack, stack);
        size_t begun = protobuf_begin(encoder->message, PPROF_PROFILE_SAMPLE);
        protobuf_put_bytes(encoder->message, PPROF_SAMPLE_LOCATION, stack->str, stack->len);
        if (i == 0 || sorted[i]->labels != sorted[i - 1]->labels) {
            size_t start = encoder->message->len;
            put_labels(encoder, PPROF_SAMPLE_LABEL, sorted[i]->labels);
            g_string_append_len(g_string_truncate(labels, 0), encoder->message->str + start,
                                (gssize)(encoder->message->len - start));
        } else {
            g_string_append_len(encoder->message, labels->str, (gssize)labels->len);
        }
        const bool *counted = encoder->counted->pdata[sorted[i]->event];
        bool is_earlier = !counted[MIN(sorted[i]->window, profile_window_count(encoder->profile))];
        put_values(encoder, PPROF_SAMPLE_VALUE,
                   is_earlier ? &(struct sample){.event = sorted[i]->event} : sorted[i]);
        if (is_earlier)
            put_values(encoder, PPROF_SAMPLE_EARLIER_LEVEL, sorted[i]);
        protobuf_put_uint(encoder->message, PPROF_SAMPLE_WINDOW, sorted[i]->window);
        protobuf_end(encoder->message, begun);
        flush_if_large(encoder);
    }
}

static void put_line(struct encoder *encoder, const struct frame *frame)
{
    struct frame function = {.name = frame->name,
                             .signature = frame->signature,
                             .file = frame->file,
                             .kind = frame->kind,
                             .runtime = frame->runtime,
                             .flags = frame->flags};
    size_t begun = protobuf_begin(encoder->message, PPROF_LOCATION_LINE);
    protobuf_put_uint(encoder->message, PPROF_LINE_FUNCTION,
                      1 + interner_add(encoder->functions, &function, sizeof(function)));
    protobuf_put_uint(encoder->message, PPROF_LINE_NUMBER, frame->line);
    protobuf_end(encoder->message, begun);
}

static void put_location(struct encoder *encoder, uint32_t number)
{
    GString *out = encoder->message;
    size_t size;
    const frame_id *frames = interner_get(encoder->locations, number, &size);
    const struct frame *outer = profile_frame(encoder->profile, frames[0]);
    /* pprof takes the addresses in a mapping of all memory for the linker's, and those in any other that
     * starts at 0 for offsets in the file. With a limit of 0, it would join mappings as neighbours. */
    struct mapping mapping = {outer->module, outer->build_id,
                              outer->flags & FRAME_LINKED ? UINT64_MAX : INT64_MAX};
    size_t begun = protobuf_begin(out, PPROF_PROFILE_LOCATION);
    protobuf_put_uint(out, PPROF_LOCATION_ID, number + 1);
    protobuf_put_uint(out, PPROF_LOCATION_MAPPING,
                      1 + interner_add(encoder->mappings, &mapping, sizeof(mapping)));
    protobuf_put_uint(out, PPROF_LOCATION_ADDRESS, outer->address);
    for (size_t i = size / sizeof(*frames); i > 0; i--)
        put_line(encoder, profile_frame(encoder->profile, frames[i - 1]));
    protobuf_end(out, begun);
}

static void put_function(struct encoder *encoder, uint32_t number)
{
    const struct frame *function = interner_get(encoder->functions, number, NULL);
    size_t begun = protobuf_begin(encoder->message, PPROF_PROFILE_FUNCTION);
    protobuf_put_uint(encoder->message, PPROF_FUNCTION_ID, number + 1);
    put_string(encoder, PPROF_FUNCTION_NAME, function->name);
    put_string(encoder, PPROF_FUNCTION_SYSTEM_NAME, function->name);
    put_string(encoder, PPROF_FUNCTION_FILE, function->file);
    protobuf_put_uint(encoder->message, PPROF_FUNCTION_KIND, function->kind);
    protobuf_put_uint(encoder->message, PPROF_FUNCTION_FLAGS, function->flags);
    put_string(encoder, PPROF_FUNCTION_SIGNATURE, function->signature);
    protobuf_put_uint(encoder->message, PPROF_FUNCTION_RUNTIME, function->runtime);
    protobuf_end(encoder->message, begun);
}

static void put_mapping(struct encoder *encoder, uint32_t number)
{
    const struct mapping *mapping = interner_get(encoder->mappings, number, NULL);
    size_t begun = protobuf_begin(encoder->message, PPROF_PROFILE_MAPPING);
    protobuf_put_uint(encoder->message, PPROF_MAPPING_ID, number + 1);
    protobuf_put_uint(encoder->message, PPROF_MAPPING_LIMIT, mapping->limit);
    put_string(encoder, PPROF_MAPPING_FILE, mapping->module);
    put_string(encoder, PPROF_MAPPING_BUILD_ID, mapping->build_id);
    protobuf_put_uint(encoder->message, PPROF_MAPPING_HAS_FUNCTIONS, true);
    protobuf_end(encoder->message, begun);
}

static void put_table_string(struct encoder *encoder, uint32_t number)
{
    protobuf_put_string(encoder->message, PPROF_PROFILE_STRING, interner_get(encoder->strings, number, NULL));
}

static void put_table(struct encoder *encoder, const struct interner *table,
                      void (*put)(struct encoder *, uint32_t))
{
    for (uint32_t number = 0; number < interner_count(table); number++) {
        put(encoder, number);
        flush_if_large(encoder);
    }
}

GBytes *pprof_encode(const struct profile *profile, const struct pprof_options *options)
{
    static const struct pprof_options defaults = {0};
    options = options ? options : &defaults;
    AUTO(interner) strings = interner_create();
    AUTO(interner) mappings = interner_create();
    AUTO(interner) functions = interner_create();
    AUTO(interner) locations = interner_create();
    g_autofree uint32_t *lone_locations = g_new0(uint32_t, profile_frame_count(profile) + 1);
    g_autofree uint32_t *first_columns = g_new0(uint32_t, profile_event_count(profile) + 1);
    g_autoptr(GString) message = g_string_new(NULL);
    g_autoptr(GPtrArray) counted = g_ptr_array_new_with_free_func(g_free);
    for (event_id id = 0; id < profile_event_count(profile); id++)
        g_ptr_array_add(counted, level_counted_windows(profile, id));
    struct encoder encoder = {
        profile,       strings,   mappings,
        functions,     locations, lone_locations,
        first_columns, 0,         counted,
        options,       message,   options->uncompressed ? NULL : gzip_stream_create(GZIP_LEVEL)};

    interner_add(strings, "", 0);
    put_sample_types(&encoder, options);
    put_times_and_period(&encoder);
    put_comments(&encoder);
    put_recording(&encoder);
    put_samples(&encoder);
    /* Each table adds to those after it. */
    put_table(&encoder, locations, put_location);
    put_table(&encoder, functions, put_function);
    put_table(&encoder, mappings, put_mapping);
    put_table(&encoder, strings, put_table_string);
    return encoder.gzip ? gzip_stream_finish(encoder.gzip, message)
                        : g_string_free_to_bytes(g_steal_pointer(&message));
}

void pprof_write(const struct profile *profile, const struct pprof_options *options, FILE *out)
{
    g_autoptr(GBytes) bytes = pprof_encode(profile, options);
    fwrite(g_bytes_get_data(bytes, NULL), 1, g_bytes_get_size(bytes), out);
}
