/* pprof: hearth's recordings (see profile/model/recording.h) and any other producer's profiles. The parts of
 * a file come in any order, so it is held in memory and walked once for each kind of part. */
#include "import/pprof/pprof.h"

#include <inttypes.h>

#include "base/interner.h"
#include "import/pprof/timeline.h"
#include "profile/model/recording.h"

enum {
    MAX_FILE_BYTES = 1 << 30,
    /* Inlined calls make stacks longer than their encoding, but not without end. */
    MAX_FRAMES_PER_BYTE = 64,
    LAST_PROFILE_FIELD = 15,
};

/* Items by the IDs that the file gives them. Most files number them from 1, which needs no hashing. */
struct id_table {
    GArray *items;
    size_t dense_count;
    struct interner *other_ids;
};

struct mapping {
    uint64_t start, offset;
    string_id file, build_id;
    bool is_linked; /* its addresses are the linker's */
};

struct location {
    uint32_t first_frame, frame_count; /* in `location_frames`, innermost first */
};

struct pprof {
    struct profile *profile;
    struct pprof_header header;
    struct id_table mappings, functions, locations;
    GArray *location_frames;
    uint64_t frames_left;
    GArray *location_ids, *values, *labels; /* of the sample in hand */
    struct frame_list *frames;
};

static struct id_table id_table_create(guint item_size)
{
    return (struct id_table){g_array_new(FALSE, FALSE, item_size), 0, interner_create()};
}

static void id_table_clear(struct id_table *table)
{
    g_array_unref(table->items);
    interner_destroy(table->other_ids);
}

static const void *id_table_find(const struct id_table *table, uint64_t id)
{
    uint64_t index = id - 1;
    if (index >= table->dense_count) {
        uint32_t number;
        if (!interner_find(table->other_ids, &id, sizeof(id), &number))
            return NULL;
        index = table->dense_count + number;
    }
    return table->items->data + index * g_array_get_element_size(table->items);
}

static bool id_table_add(struct id_table *table, uint64_t id, const void *item)
{
    if (id == 0 || id_table_find(table, id))
        return false;
    if (id == table->dense_count + 1 && table->dense_count == table->items->len)
        table->dense_count++;
    else
        interner_add(table->other_ids, &id, sizeof(id));
    g_array_append_vals(table->items, item, 1);
    return true;
}

static string_id string_field(struct pprof *pprof, struct reader message, uint64_t number)
{
    return pprof_string(&pprof->header, wire_number(message, number));
}

static bool read_header(struct pprof *pprof, struct reader file, GError **error)
{
    struct pprof_header *header = &pprof->header;
    for (struct wire_field field; wire_next(&file, &field);) {
        if (field.number == PPROF_PROFILE_STRING) {
            string_id id = intern_substring(
                pprof->profile, (struct substring){(const char *)field.bytes.data, field.bytes.size});
            g_array_append_val(header->strings, id);
        } else if (field.number == PPROF_PROFILE_TIME_NS) {
            header->time_ns = (int64_t)field.value;
        } else if (field.number == PPROF_PROFILE_DURATION_NS) {
            header->duration_ns = (int64_t)field.value;
        } else if (field.number == PPROF_PROFILE_PERIOD_TYPE) {
            header->period_type = field.bytes;
        } else if (field.number == PPROF_PROFILE_PERIOD) {
            header->period = (int64_t)field.value;
        } else if (field.number == PPROF_PROFILE_DEFAULT_SAMPLE_TYPE) {
            header->default_type = field.value;
        } else if (field.number == PPROF_PROFILE_RECORDING) {
            header->is_recording = true;
            header->recording = field.bytes;
        }
    }
    return reader_check(&file, "the pprof profile", error);
}

static bool read_column(struct pprof *pprof, struct reader message)
{
    struct pprof_column column = {
        .type = profile_string(pprof->profile, string_field(pprof, message, PPROF_VALUE_TYPE_NAME)),
        .unit = profile_string(pprof->profile, string_field(pprof, message, PPROF_VALUE_TYPE_UNIT)),
    };
    g_array_append_val(pprof->header.columns, column);
    return pprof->header.columns->len <= PPROF_MAX_COLUMNS;
}

static bool read_mapping(struct pprof *pprof, struct reader message)
{
    struct mapping mapping = {
        .start = wire_number(message, PPROF_MAPPING_START),
        .offset = wire_number(message, PPROF_MAPPING_OFFSET),
        .file = string_field(pprof, message, PPROF_MAPPING_FILE),
        .build_id = string_field(pprof, message, PPROF_MAPPING_BUILD_ID),
    };
    /* As pprof has it. */
    uint64_t limit = wire_number(message, PPROF_MAPPING_LIMIT);
    mapping.is_linked =
        mapping.build_id && !mapping.start && !mapping.offset && (!limit || limit == UINT64_MAX);
    return id_table_add(&pprof->mappings, wire_number(message, PPROF_MAPPING_ID), &mapping);
}

static bool read_function(struct pprof *pprof, struct reader message)
{
    struct frame frame = {
        .name = string_field(pprof, message, PPROF_FUNCTION_NAME),
        .file = string_field(pprof, message, PPROF_FUNCTION_FILE),
    };
    if (pprof->header.is_recording) {
        uint64_t kind = wire_number(message, PPROF_FUNCTION_KIND);
        frame.kind = kind < FRAME_KINDS ? (uint8_t)kind : FRAME_NATIVE;
        frame.runtime = frame_known_runtime(wire_number(message, PPROF_FUNCTION_RUNTIME));
        frame.flags = (uint16_t)wire_number(message, PPROF_FUNCTION_FLAGS);
        frame.signature = string_field(pprof, message, PPROF_FUNCTION_SIGNATURE);
    } else {
        if (!frame.name)
            frame.name = string_field(pprof, message, PPROF_FUNCTION_SYSTEM_NAME);
        if (g_str_has_suffix(profile_string(pprof->profile, frame.file), ".java"))
            frame.kind = FRAME_COMPILED;
        else if (strstr(profile_string(pprof->profile, frame.name), "::"))
            frame.kind = FRAME_CPP;
    }
    return id_table_add(&pprof->functions, wire_number(message, PPROF_FUNCTION_ID), &frame);
}

static void add_location_frame(struct pprof *pprof, struct frame frame, uint64_t address,
                               const struct mapping *mapping)
{
    frame.module = mapping->file;
    frame.build_id = mapping->build_id;
    struct substring module = substring_of(profile_string(pprof->profile, mapping->file));
    if (pprof->header.is_recording) {
        frame.address = address;
    } else {
        if (substring_starts(module, "[kernel") || substring_ends(module, "vmlinux"))
            frame.kind = FRAME_KERNEL;
        if (!frame.name) {
            frame.name = intern_stand_in(pprof->profile, module);
            frame.flags |= FRAME_UNNAMED | (mapping->is_linked ? FRAME_LINKED : 0);
            frame.address = address - mapping->start + mapping->offset;
        }
    }
    frame_id id = profile_add_frame(pprof->profile, &frame);
    g_array_append_val(pprof->location_frames, id);
}

static bool read_location(struct pprof *pprof, struct reader message)
{
    uint64_t address = wire_number(message, PPROF_LOCATION_ADDRESS);
    const struct mapping *found =
        id_table_find(&pprof->mappings, wire_number(message, PPROF_LOCATION_MAPPING));
    struct mapping mapping = found ? *found : (struct mapping){0};
    struct location location = {.first_frame = pprof->location_frames->len};

    struct reader lines = message;
    struct wire_field next;
    for (bool more = wire_find(&lines, PPROF_LOCATION_LINE, &next); more;) {
        struct reader line = next.bytes;
        more = wire_find(&lines, PPROF_LOCATION_LINE, &next);
        uint64_t function_id = wire_number(line, PPROF_LINE_FUNCTION);
        const struct frame *function = id_table_find(&pprof->functions, function_id);
        if ((function_id && !function) || !wire_is_whole(line))
            return false;
        struct frame frame = function ? *function : (struct frame){0};
        uint64_t number = wire_number(line, PPROF_LINE_NUMBER);
        frame.line = number <= UINT32_MAX ? (uint32_t)number : 0;
        if (more && !pprof->header.is_recording)
            frame.flags |= FRAME_INLINED;
        add_location_frame(pprof, frame, address, &mapping);
    }
    if (location.first_frame == pprof->location_frames->len)
        add_location_frame(pprof, (struct frame){0}, address, &mapping);
    location.frame_count = pprof->location_frames->len - location.first_frame;
    return id_table_add(&pprof->locations, wire_number(message, PPROF_LOCATION_ID), &location);
}

/* Other producers' labels for the thread also go under hearth's keys, where the views look. */
static void read_label(struct pprof *pprof, struct reader message)
{
    static const char *const aliases[][2] = {
        {"thread_name", LABEL_THREAD}, {"thread name", LABEL_THREAD}, {"thread.name", LABEL_THREAD},
        {"thread_id", LABEL_TID},      {"thread id", LABEL_TID},      {"thread.id", LABEL_TID},
    };
    struct label label = {string_field(pprof, message, PPROF_LABEL_KEY),
                          string_field(pprof, message, PPROF_LABEL_STRING)};
    int64_t number = (int64_t)wire_number(message, PPROF_LABEL_NUMBER);
    if (!label.value && (number || wire_number(message, PPROF_LABEL_UNIT))) {
        g_autofree char *text = g_strdup_printf("%" PRId64, number);
        label.value = profile_intern(pprof->profile, text);
    }
    g_array_append_val(pprof->labels, label);
    for (size_t i = 0; !pprof->header.is_recording && i < G_N_ELEMENTS(aliases); i++) {
        if (strcmp(profile_string(pprof->profile, label.key), aliases[i][0]) == 0) {
            struct label alias = {profile_intern(pprof->profile, aliases[i][1]), label.value};
            g_array_append_val(pprof->labels, alias);
        }
    }
}

static bool read_stack(struct pprof *pprof, stack_id *stack, GError **error)
{
    for (guint i = 0; i < pprof->location_ids->len; i++) {
        uint64_t id = g_array_index(pprof->location_ids, uint64_t, i);
        const struct location *location = id_table_find(&pprof->locations, id);
        if (!location)
            return fail(error, "a sample refers to location %" PRIu64 ", which the profile lacks", id);
        if (location->frame_count > pprof->frames_left)
            return fail(error, "the stacks expand past the limit of %d frames a byte", MAX_FRAMES_PER_BYTE);
        pprof->frames_left -= location->frame_count;
        const frame_id *frames = &g_array_index(pprof->location_frames, frame_id, location->first_frame);
        if (!frame_list_append(pprof->frames, frames, location->frame_count, error))
            return false;
    }
    *stack = frame_list_take_reversed(pprof->frames, pprof->profile);
    return true;
}

static bool read_sample(struct pprof *pprof, struct reader message, GError **error)
{
    g_array_set_size(pprof->location_ids, 0);
    g_array_set_size(pprof->values, 0);
    g_array_set_size(pprof->labels, 0);
    uint64_t window = 0;
    for (struct wire_field field; wire_next(&message, &field);) {
        if (field.number == PPROF_SAMPLE_LOCATION)
            message.failed |= !wire_append_numbers(field, pprof->location_ids);
        else if (field.number == PPROF_SAMPLE_VALUE)
            message.failed |= !wire_append_numbers(field, pprof->values);
        else if (field.number == PPROF_SAMPLE_EARLIER_LEVEL && pprof->header.is_recording)
            message.failed |= !wire_append_numbers(field, g_array_set_size(pprof->values, 0));
        else if (field.number == PPROF_SAMPLE_LABEL)
            read_label(pprof, field.bytes);
        else if (field.number == PPROF_SAMPLE_WINDOW && pprof->header.is_recording)
            window = field.value;
    }
    if (message.failed || pprof->header.damaged || (window && window >= profile_window_count(pprof->profile)))
        return fail(error, "a sample of the pprof profile is damaged");
    if (pprof->values->len != pprof->header.columns->len)
        return fail(error, "a sample has %u values for %u sample types", pprof->values->len,
                    pprof->header.columns->len);

    struct sample place = {.window = (window_id)window};
    if (!read_stack(pprof, &place.stack, error))
        return false;
    place.labels =
        profile_add_labels(pprof->profile, (struct label *)pprof->labels->data, pprof->labels->len);
    for (guint i = 0; i < pprof->values->len; i++) {
        const struct pprof_column *column = &g_array_index(pprof->header.columns, struct pprof_column, i);
        int64_t value = g_array_index(pprof->values, int64_t, i);
        if (!value || !column->used)
            continue;
        struct sample sample = place;
        sample.event = column->event;
        sample.values[column->measure] = multiply_saturating(value, column->factor);
        profile_add_sample(pprof->profile, &sample);
    }
    return true;
}

static bool lend_stack(void *data, struct wire_field locations, stack_id *stack, GError **error)
{
    struct pprof *pprof = data;
    if (!wire_append_numbers(locations, g_array_set_size(pprof->location_ids, 0)))
        return fail(error, "a stack of the recording's timeline is damaged");
    return read_stack(pprof, stack, error);
}

static bool lend_labels(void *data, struct reader message, uint64_t number, label_set_id *labels)
{
    struct pprof *pprof = data;
    g_array_set_size(pprof->labels, 0);
    for (struct wire_field field; wire_find(&message, number, &field);)
        read_label(pprof, field.bytes);
    *labels = profile_add_labels(pprof->profile, (struct label *)pprof->labels->data, pprof->labels->len);
    return !pprof->header.damaged;
}

static bool read_parts(struct pprof *pprof, struct reader file, const char *wanted, GError **error)
{
    static const struct {
        enum pprof_profile_field number;
        const char *name;
        bool (*read)(struct pprof *pprof, struct reader message);
    } parts[] = {
        {PPROF_PROFILE_SAMPLE_TYPE, "sample type", read_column},
        {PPROF_PROFILE_MAPPING, "mapping", read_mapping},
        {PPROF_PROFILE_FUNCTION, "function", read_function},
        {PPROF_PROFILE_LOCATION, "location", read_location},
    };
    if (!read_header(pprof, file, error))
        return false;
    struct wire_field field;
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        for (struct reader rest = file; wire_find(&rest, parts[i].number, &field);) {
            if (!wire_is_whole(field.bytes) || !parts[i].read(pprof, field.bytes) || pprof->header.damaged)
                return fail(error, "the pprof profile is cut short or has a damaged %s before byte %zu",
                            parts[i].name, rest.position);
        }
    }
    if (!pprof_add_events(&pprof->header, wanted, pprof->profile, error))
        return false;
    while (wire_find(&file, PPROF_PROFILE_SAMPLE, &field)) {
        if (!read_sample(pprof, field.bytes, error))
            return false;
    }
    if (!pprof_read_timeline(pprof->header.recording, (struct pprof_lookups){lend_stack, lend_labels, pprof},
                             pprof->profile, error))
        return false;
    size_t sample_count;
    profile_samples(pprof->profile, &sample_count);
    /* A recording of an idle process is a true answer. */
    return sample_count || pprof->header.is_recording || fail(error, "this pprof profile holds no samples");
}

static bool pprof_read(struct source *source, const struct import_options *options, struct profile *profile,
                       GError **error)
{
    struct substring all = source_peek(source, MAX_FILE_BYTES + 1);
    if (all.length > MAX_FILE_BYTES)
        return fail(error, "the pprof profile is larger than the limit of %d MiB", MAX_FILE_BYTES >> 20);
    struct pprof pprof = {
        .profile = profile,
        .header.strings = g_array_new(FALSE, FALSE, sizeof(string_id)),
        .header.columns = g_array_new(FALSE, FALSE, sizeof(struct pprof_column)),
        .mappings = id_table_create(sizeof(struct mapping)),
        .functions = id_table_create(sizeof(struct frame)),
        .locations = id_table_create(sizeof(struct location)),
        .location_frames = g_array_new(FALSE, FALSE, sizeof(frame_id)),
        .frames_left = (uint64_t)all.length * MAX_FRAMES_PER_BYTE,
        .location_ids = g_array_new(FALSE, FALSE, sizeof(uint64_t)),
        .values = g_array_new(FALSE, FALSE, sizeof(uint64_t)),
        .labels = g_array_new(FALSE, FALSE, sizeof(struct label)),
        .frames = frame_list_create(),
    };
    bool succeeded = read_parts(&pprof, reader_over(all.text, all.length), options->event, error);
    GArray *arrays[] = {pprof.header.strings, pprof.header.columns, pprof.location_frames,
                        pprof.location_ids,   pprof.values,         pprof.labels};
    g_free(pprof.frames);
    for (size_t i = 0; i < G_N_ELEMENTS(arrays); i++)
        g_array_unref(arrays[i]);
    id_table_clear(&pprof.mappings);
    id_table_clear(&pprof.functions);
    id_table_clear(&pprof.locations);
    return succeeded;
}

static bool is_message(uint64_t number)
{
    return number <= PPROF_PROFILE_FUNCTION || number == PPROF_PROFILE_PERIOD_TYPE ||
           number == PPROF_PROFILE_RECORDING;
}

/* Two indexes into the strings, and in OpenTelemetry's early variant a third number. */
static bool is_value_type(struct reader message)
{
    for (struct wire_field field; wire_next(&message, &field);) {
        if (field.type != WIRE_VARINT || !field.number || field.number > 3)
            return false;
    }
    return !message.failed;
}

static bool is_profile_field(struct wire_field field)
{
    if (!field.number || (field.number > LAST_PROFILE_FIELD && !is_message(field.number)))
        return false;
    if (field.number == PPROF_PROFILE_SAMPLE_TYPE || field.number == PPROF_PROFILE_PERIOD_TYPE)
        return field.type == WIRE_BYTES && is_value_type(field.bytes);
    if (is_message(field.number))
        return field.type == WIRE_BYTES && wire_is_whole(field.bytes);
    if (field.number == PPROF_PROFILE_COMMENT && field.type == WIRE_BYTES)
        return true;
    return field.type == (field.number == PPROF_PROFILE_STRING ? WIRE_BYTES : WIRE_VARINT);
}

/* pprof has no magic number. Its first fields must be a profile's, and hold what text does not: a message
 * that begins with a control character, or a long table of strings of which only the first is empty. */
static bool pprof_matches(struct substring head)
{
    enum {
        ENOUGH_FIELDS = 16
    };
    struct reader file = reader_over(head.text, head.length);
    size_t fields = 0, empty_strings = 0;
    bool has_message = false;
    for (struct wire_field field; fields < ENOUGH_FIELDS && wire_next(&file, &field); fields++) {
        if (!is_profile_field(field))
            return false;
        has_message |= is_message(field.number) && field.bytes.size && field.bytes.data[0] < ' ' &&
                       !g_ascii_isspace(field.bytes.data[0]);
        has_message |=
            field.number == PPROF_PROFILE_SAMPLE && field.bytes.size && field.bytes.data[0] == '\n';
        empty_strings += field.number == PPROF_PROFILE_STRING && !field.bytes.size;
    }
    return (has_message && fields >= 2) || (fields == ENOUGH_FIELDS && empty_strings == 1);
}

const struct import_format pprof_format = {
    .name = "pprof",
    .may_be_empty = true,
    .matches_bytes = pprof_matches,
    .read = pprof_read,
};
