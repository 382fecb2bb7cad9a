/* The types of a chunk of format 1.0 or later: a tree of elements with attributes, over a table of strings.
 */
#include "import/jfr/chunk.h"

enum {
    MAX_ELEMENT_NESTING = 16,
    METADATA_POSITION_AT = 24,
    FEATURE_COMPACT = 1,
};

struct metadata {
    struct jfr_chunk *chunk;
    struct reader reader;
    GPtrArray *strings;
};

struct element {
    const char *tag, *name;
    uint64_t id, class_id;
    bool is_constant, is_array;
};

static uint64_t read_int(struct metadata *metadata)
{
    return jfr_read_number(metadata->chunk, &metadata->reader, JFR_INT);
}

static const char *read_word(struct metadata *metadata)
{
    uint64_t index = read_int(metadata);
    metadata->reader.failed |= index >= metadata->strings->len;
    return metadata->reader.failed ? "" : metadata->strings->pdata[index];
}

static struct element read_attributes(struct metadata *metadata)
{
    struct element element = {.tag = read_word(metadata), .name = ""};
    for (uint64_t left = read_int(metadata); left && !metadata->reader.failed; left--) {
        const char *key = read_word(metadata), *value = read_word(metadata);
        if (strcmp(key, "name") == 0)
            element.name = value;
        else if (strcmp(key, "id") == 0)
            element.id = g_ascii_strtoull(value, NULL, 10);
        else if (strcmp(key, "class") == 0)
            element.class_id = g_ascii_strtoull(value, NULL, 10);
        else if (strcmp(key, "constantPool") == 0)
            element.is_constant = strcmp(value, "true") == 0;
        else if (strcmp(key, "dimension") == 0)
            element.is_array = strcmp(value, "0") != 0;
    }
    return element;
}

static struct jfr_type *define_class(struct jfr_chunk *chunk, const struct element *element)
{
    static const struct {
        const char *name;
        enum jfr_encoding encoding;
    } primitives[] = {
        {"boolean", JFR_BYTE}, {"byte", JFR_BYTE},     {"char", JFR_SHORT},
        {"short", JFR_SHORT},  {"int", JFR_INT},       {"long", JFR_LONG},
        {"float", JFR_FLOAT},  {"double", JFR_DOUBLE}, {"java.lang.String", JFR_STRING},
    };
    struct jfr_type *type = jfr_mention_type(chunk, JFR_POOL_TYPES, element->id);
    g_free(type->name);
    type->name = g_strndup(element->name, 256);
    g_array_set_size(type->fields, 0);
    for (size_t i = 0; i < G_N_ELEMENTS(primitives); i++) {
        if (strcmp(type->name, primitives[i].name) == 0)
            type->encoding = primitives[i].encoding;
    }
    if (type->encoding == JFR_STRING)
        chunk->string_type = type;
    return type;
}

/* NOLINTNEXTLINE(misc-no-recursion): elements nest, to at most MAX_ELEMENT_NESTING */
static void read_element(struct metadata *metadata, struct jfr_type *parent, unsigned nesting)
{
    struct element element = read_attributes(metadata);
    struct jfr_type *type =
        strcmp(element.tag, "class") == 0 ? define_class(metadata->chunk, &element) : NULL;
    if (parent && strcmp(element.tag, "field") == 0) {
        struct jfr_field field = {
            .role = jfr_role_of(substring_of(element.name)),
            .is_array = element.is_array,
            .is_constant = element.is_constant,
            .type = jfr_mention_type(metadata->chunk, JFR_POOL_TYPES, element.class_id),
        };
        g_array_append_val(parent->fields, field);
    }
    metadata->reader.failed |= nesting > MAX_ELEMENT_NESTING;
    for (uint64_t left = read_int(metadata); left && !metadata->reader.failed; left--)
        read_element(metadata, type, nesting + 1);
}

/* A field may come before its class. */
static void settle_encodings(struct jfr_chunk *chunk)
{
    for (guint i = 0; i < chunk->types->len; i++) {
        const struct jfr_type *type = chunk->types->pdata[i];
        for (guint k = 0; k < type->fields->len; k++) {
            struct jfr_field *field = &g_array_index(type->fields, struct jfr_field, k);
            field->encoding = field->is_constant ? JFR_LONG : field->type->encoding;
        }
    }
}

bool jfr_read_metadata(struct jfr_chunk *chunk)
{
    struct reader header = jfr_reader_at(chunk, METADATA_POSITION_AT);
    struct reader events = jfr_reader_at(chunk, reader_be(&header, 8));
    chunk->start_unix_ns = (int64_t)reader_be(&header, 8);
    chunk->duration_ns = (int64_t)reader_be(&header, 8);
    chunk->start_ticks = (int64_t)reader_be(&header, 8);
    chunk->ticks_per_s = (int64_t)reader_be(&header, 8);
    chunk->compact = reader_be(&header, 4) & FEATURE_COMPACT;
    chunk->events_position = JFR_HEADER_BYTES;

    g_autoptr(GPtrArray) strings = g_ptr_array_new_with_free_func(g_free);
    struct metadata metadata = {.chunk = chunk, .strings = strings};
    uint64_t type_id;
    if (!jfr_next_event(chunk, &events, &type_id, &metadata.reader) || type_id != JFR_METADATA_EVENT)
        return false;
    /* Its time, duration and serial number. */
    for (int i = 0; i < 3; i++)
        jfr_read_number(chunk, &metadata.reader, JFR_LONG);
    for (uint64_t left = read_int(&metadata); left && !metadata.reader.failed; left--) {
        GString *text = g_string_new(NULL);
        jfr_read_string(chunk, &metadata.reader, JFR_STRING, text);
        g_ptr_array_add(strings, g_string_free(text, FALSE));
    }
    read_element(&metadata, NULL, 0);
    settle_encodings(chunk);
    return !metadata.reader.failed;
}
