/* The types of a chunk of format 0.9, which Oracle's JDK 7 and 8 write. Each producer lists its structures,
 * and then the event types and constant pools that are made of them. Integers are big-endian. */
#include "base/clock.h"
#include "import/jfr/chunk.h"
#include "profile/model/profile.h"

enum {
    HEADER_BYTES = 16,
    METADATA_POSITION_AT = 8,
    /* Content types below this one are units, and the rest pools, but for percentages. */
    THREAD_POOL = 7,
    STACK_POOL = 9,
    PERCENTAGE = 11,
    MAX_FIELDS = 1024,
};

enum data_type {
    DATA_ARRAY = 13,
    DATA_STRUCT,
    DATA_STRUCT_ARRAY,
};

struct producer {
    struct jfr_chunk *chunk;
    struct reader *reader;
    uint64_t number;
};

static uint64_t read_count(struct reader *reader)
{
    uint64_t count = reader_be(reader, 4);
    reader->failed |= count > reader_left(reader);
    return reader->failed ? 0 : count;
}

static struct substring read_text(struct reader *reader)
{
    struct reader text = reader_slice(reader, reader_be(reader, 2));
    return text.failed ? substring_of("") : (struct substring){(const char *)text.data, text.size};
}

static void skip_texts(struct reader *reader, uint64_t count)
{
    for (; count; count--)
        read_text(reader);
}

static enum jfr_encoding primitive_encoding(struct reader *reader, uint64_t data_type)
{
    static const enum jfr_encoding encodings[DATA_ARRAY] = {
        JFR_BYTE, JFR_BYTE, JFR_BYTE,  JFR_SHORT,  JFR_SHORT,    JFR_INT,       JFR_INT,
        JFR_LONG, JFR_LONG, JFR_FLOAT, JFR_DOUBLE, JFR_OLD_UTF8, JFR_OLD_UTF16,
    };
    reader->failed |= data_type >= DATA_ARRAY;
    return data_type < DATA_ARRAY ? encodings[data_type] : JFR_BYTE;
}

static struct jfr_type *structure(const struct producer *producer, uint64_t index)
{
    return jfr_mention_type(producer->chunk, JFR_OLD_STRUCTS, producer->number << 32 | index);
}

static struct jfr_field read_field(const struct producer *producer)
{
    struct reader *reader = producer->reader;
    struct jfr_field field = {.role = jfr_role_of(read_text(reader))};
    skip_texts(reader, 2);
    reader_u8(reader);
    uint8_t data_type = reader_u8(reader);
    uint64_t content_type = reader_be(reader, 4), inner = reader_be(reader, 4);
    reader_bytes(reader, 4);
    field.is_array = data_type == DATA_ARRAY || data_type == DATA_STRUCT_ARRAY;
    if (data_type == DATA_STRUCT || data_type == DATA_STRUCT_ARRAY) {
        field.type = structure(producer, inner);
        return field;
    }
    field.encoding = primitive_encoding(reader, field.is_array ? inner : data_type);
    field.is_constant =
        content_type >= THREAD_POOL && content_type != PERCENTAGE && field.encoding <= JFR_LONG;
    if (field.is_constant)
        field.type = jfr_mention_type(producer->chunk, JFR_POOL_TYPES, content_type);
    return field;
}

static void append_structure(const struct producer *producer, struct jfr_type *type)
{
    const GArray *fields = structure(producer, reader_be(producer->reader, 4))->fields;
    producer->reader->failed |= type->fields->len + fields->len > MAX_FIELDS;
    if (!producer->reader->failed)
        g_array_append_vals(type->fields, fields->data, fields->len);
}

static void read_event_type(const struct producer *producer)
{
    struct reader *reader = producer->reader;
    struct jfr_type *type = jfr_mention_type(producer->chunk, JFR_EVENT_TYPES, reader_be(reader, 4));
    skip_texts(reader, 2);
    struct substring path = read_text(reader);
    g_free(type->name);
    type->name = g_strndup(path.text, path.length);
    /* Every event begins with its end time, and a flag says whether each of the others follows. */
    const struct jfr_field common[] = {
        {.role = JFR_END_TIME, .encoding = JFR_LONG},
        {.role = JFR_START_TIME, .encoding = JFR_LONG},
        {JFR_THREAD, JFR_INT, false, true, jfr_mention_type(producer->chunk, JFR_POOL_TYPES, THREAD_POOL)},
        {JFR_STACK, JFR_LONG, false, true, jfr_mention_type(producer->chunk, JFR_POOL_TYPES, STACK_POOL)},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(common); i++) {
        if (i == 0 || reader_u8(reader))
            g_array_append_val(type->fields, common[i]);
    }
    reader_u8(reader);
    append_structure(producer, type);
    reader_bytes(reader, 4);
}

static void read_pool_type(const struct producer *producer)
{
    struct jfr_type *type = jfr_mention_type(producer->chunk, JFR_POOL_TYPES, reader_be(producer->reader, 4));
    skip_texts(producer->reader, 2);
    type->key_encoding = primitive_encoding(producer->reader, reader_u8(producer->reader));
    producer->reader->failed |= type->key_encoding > JFR_LONG;
    append_structure(producer, type);
}

static void read_producer(const struct producer *producer)
{
    struct reader *reader = producer->reader;
    reader_bytes(reader, 4);
    skip_texts(reader, 3);
    skip_texts(reader, read_count(reader));
    for (uint64_t index = 0, count = read_count(reader); index < count && !reader->failed; index++) {
        for (uint64_t left = read_count(reader); left && !reader->failed; left--) {
            struct jfr_field field = read_field(producer);
            g_array_append_val(structure(producer, index)->fields, field);
        }
    }
    for (uint64_t left = read_count(reader); left && !reader->failed; left--)
        read_event_type(producer);
    for (uint64_t left = read_count(reader); left && !reader->failed; left--)
        read_pool_type(producer);
}

bool jfr_read_old_metadata(struct jfr_chunk *chunk)
{
    struct reader header = jfr_reader_at(chunk, METADATA_POSITION_AT), reader;
    struct reader events = jfr_reader_at(chunk, reader_be(&header, 8));
    uint64_t type_id;
    if (!jfr_next_event(chunk, &events, &type_id, &reader) || type_id != JFR_METADATA_EVENT)
        return false;
    for (uint64_t number = 0, count = read_count(&reader); number < count && !reader.failed; number++)
        read_producer(&(struct producer){chunk, &reader, number});
    uint64_t start_unix_ms = reader_be(&reader, 8), end_unix_ms = reader_be(&reader, 8);
    chunk->start_unix_ns = multiply_saturating((int64_t)start_unix_ms, NS_PER_MS);
    chunk->duration_ns = multiply_saturating((int64_t)(end_unix_ms - start_unix_ms), NS_PER_MS);
    chunk->start_ticks = (int64_t)reader_be(&reader, 8);
    chunk->ticks_per_s = (int64_t)reader_be(&reader, 8);
    chunk->events_position = HEADER_BYTES;
    return !reader.failed;
}
