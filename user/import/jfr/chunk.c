#include "import/jfr/chunk.h"

#include "base/clock.h"

enum {
    MAX_NESTING = 16,
    MAX_TEXT_BYTES = 1 << 16, /* as in a class file; longer strings are of no use here */
};

enum string_tag {
    STRING_NULL,
    STRING_EMPTY,
    STRING_CONSTANT,
    STRING_UTF8,
    STRING_UTF16,
    STRING_LATIN1,
};

static void destroy_type(void *data)
{
    struct jfr_type *type = data;
    g_array_unref(type->fields);
    g_free(type->name);
    g_free(type);
}

struct jfr_chunk *jfr_chunk_create(const void *bytes, size_t size, bool is_old)
{
    struct jfr_chunk *chunk = g_new(struct jfr_chunk, 1);
    *chunk = (struct jfr_chunk){
        .bytes = reader_over(bytes, size),
        .is_old = is_old,
        .type_ids = interner_create(),
        .types = g_ptr_array_new_with_free_func(destroy_type),
        .constant_keys = interner_create(),
        .constants = g_array_new(FALSE, FALSE, sizeof(struct jfr_constant)),
    };
    return chunk;
}

void jfr_chunk_destroy(struct jfr_chunk *chunk)
{
    if (!chunk)
        return;
    interner_destroy(chunk->type_ids);
    g_ptr_array_unref(chunk->types);
    interner_destroy(chunk->constant_keys);
    g_array_unref(chunk->constants);
    g_free(chunk);
}

struct jfr_type *jfr_mention_type(struct jfr_chunk *chunk, enum jfr_space space, uint64_t id)
{
    const uint64_t key[] = {chunk->is_old ? space : 0, id};
    uint32_t number = interner_add(chunk->type_ids, key, sizeof(key));
    if (number == chunk->types->len) {
        struct jfr_type type = {
            .number = number,
            .fields = g_array_new(FALSE, FALSE, sizeof(struct jfr_field)),
            .key_encoding = JFR_LONG,
        };
        g_ptr_array_add(chunk->types, g_memdup2(&type, sizeof(type)));
        if (key[0] == JFR_EVENT_TYPES && id < G_N_ELEMENTS(chunk->low_event_types))
            chunk->low_event_types[id] = chunk->types->pdata[number];
    }
    return chunk->types->pdata[number];
}

const struct jfr_type *jfr_find_type(const struct jfr_chunk *chunk, enum jfr_space space, uint64_t id)
{
    if (space == JFR_EVENT_TYPES && id < G_N_ELEMENTS(chunk->low_event_types))
        return chunk->low_event_types[id];
    const uint64_t key[] = {chunk->is_old ? space : 0, id};
    uint32_t number;
    return interner_find(chunk->type_ids, key, sizeof(key), &number) ? chunk->types->pdata[number] : NULL;
}

enum jfr_role jfr_role_of(struct substring field_name)
{
    static const char *const names[JFR_ROLES][7] = {
        [JFR_START_TIME] = {"startTime"},
        [JFR_DURATION] = {"duration", "samplingPeriod"},
        [JFR_THREAD] = {"eventThread", "sampledThread"},
        [JFR_STACK] = {"stackTrace"},
        [JFR_STATE] = {"state"},
        [JFR_CLASS] = {"objectClass", "monitorClass", "parkedClass", "class", "klass"},
        [JFR_BYTES] = {"weight", "allocationSize", "bytesRead", "bytesWritten", "size", "objectSize"},
        [JFR_TLAB_BYTES] = {"tlabSize"},
        [JFR_SAMPLES] = {"samples", "lostSamples", "samplesCount"},
        [JFR_NAME] = {"name", "javaName", "string", "description", "utf8", "desc"},
        [JFR_OS_NAME] = {"osName"},
        [JFR_OS_THREAD_ID] = {"osThreadId"},
        [JFR_VALUE] = {"value"},
        [JFR_TRUNCATED] = {"truncated"},
        [JFR_FRAMES] = {"frames"},
        [JFR_METHOD] = {"method"},
        [JFR_LINE] = {"lineNumber", "line"},
        [JFR_TYPE] = {"type"},
        [JFR_DESCRIPTOR] = {"descriptor", "signature"},
        [JFR_OBJECT] = {"object"},
        [JFR_CAUSE] = {"cause"},
        [JFR_OPERATION_NAME] = {"operation"},
        [JFR_AT_SAFEPOINT] = {"safepoint"},
        [JFR_PAUSE_ID] = {"gcId", "safepointId"},
    };
    for (enum jfr_role role = 0; role < JFR_ROLES; role++) {
        for (const char *const *name = names[role]; *name; name++) {
            if (substring_is(field_name, *name))
                return role;
        }
    }
    return JFR_UNUSED;
}

static void read_utf8(struct reader *reader, uint64_t length, GString *out)
{
    const uint8_t *bytes = reader_bytes(reader, length);
    if (bytes && out)
        g_string_append_len(out, (const char *)bytes, (gssize)MIN(length, MAX_TEXT_BYTES));
}

static void read_characters(const struct jfr_chunk *chunk, struct reader *reader, enum jfr_encoding unit,
                            GString *out)
{
    gunichar high = 0;
    for (uint64_t left = jfr_read_number(chunk, reader, JFR_INT); left && !reader->failed; left--) {
        gunichar character = (uint16_t)jfr_read_number(chunk, reader, unit);
        if (high && (character & 0xfc00) == 0xdc00)
            character = 0x10000 + ((high & 0x3ff) << 10 | (character & 0x3ff));
        high = (character & ~0x3ffu) == 0xd800 ? character : 0;
        if (out && !high && out->len < MAX_TEXT_BYTES)
            g_string_append_unichar(out, character);
    }
}

static struct jfr_constant *find_constant(const struct jfr_chunk *chunk, const struct jfr_type *type,
                                          uint64_t id)
{
    const uint64_t key[] = {type ? type->number : UINT64_MAX, id};
    uint32_t number;
    if (!interner_find(chunk->constant_keys, key, sizeof(key), &number))
        return NULL;
    return &g_array_index(chunk->constants, struct jfr_constant, number);
}

void jfr_read_string(const struct jfr_chunk *chunk, struct reader *reader, enum jfr_encoding encoding,
                     GString *out)
{
    if (encoding == JFR_OLD_UTF8) {
        read_utf8(reader, reader_be(reader, 2), out);
        return;
    }
    uint8_t tag = encoding == JFR_OLD_UTF16 ? STRING_UTF16 : reader_u8(reader);
    struct reader pooled;
    if (tag == STRING_CONSTANT) {
        const struct jfr_constant *constant =
            find_constant(chunk, chunk->string_type, jfr_read_number(chunk, reader, JFR_LONG));
        if (!constant || !out)
            return;
        pooled = jfr_reader_at(chunk, constant->position);
        reader = &pooled;
        tag = reader_u8(reader);
    }
    if (tag == STRING_UTF8)
        read_utf8(reader, jfr_read_number(chunk, reader, JFR_INT), out);
    else if (tag == STRING_UTF16 || tag == STRING_LATIN1)
        read_characters(chunk, reader, tag == STRING_UTF16 ? JFR_SHORT : JFR_BYTE, out);
    else if (tag != STRING_NULL && tag != STRING_EMPTY)
        reader->failed = true;
}

struct reader jfr_reader_at(const struct jfr_chunk *chunk, uint64_t position)
{
    struct reader reader = chunk->bytes;
    reader_seek(&reader, position);
    return reader;
}

/* Where a reader of part of the chunk stands in the whole. */
static size_t position_of(const struct jfr_chunk *chunk, const struct reader *reader)
{
    return reader->failed ? 0 : (size_t)(reader->data - chunk->bytes.data) + reader->position;
}

static bool is_number(enum jfr_encoding encoding)
{
    return encoding >= JFR_BYTE && encoding <= JFR_DOUBLE;
}

/* As a stack frame is. Those make up most of a file. */
static bool is_all_compact(const struct jfr_chunk *chunk, const struct jfr_type *type)
{
    for (guint i = 0; i < type->fields->len; i++) {
        const struct jfr_field *field = &g_array_index(type->fields, struct jfr_field, i);
        if (field->is_array || !jfr_is_compact(chunk, field->encoding))
            return false;
    }
    return type->fields->len > 0;
}

/* Free of branches but for the loop's, since the lengths of the numbers cannot be foreseen. */
static void skip_compact(struct reader *reader, uint64_t count)
{
    size_t at = reader->position;
    for (unsigned continued = 0; count && at < reader->size; at++) {
        unsigned goes_on = (reader->data[at] >> 7) & (continued < JFR_COMPACT_BYTES - 1);
        continued = (continued + 1) * goes_on;
        count -= 1 - goes_on;
    }
    reader->position = at;
    reader->failed |= count != 0;
}

/* NOLINTBEGIN(misc-no-recursion): types nest, to at most MAX_NESTING */
static void read_fields(const struct jfr_chunk *chunk, struct reader *reader, const struct jfr_type *type,
                        struct jfr_record *record, unsigned nesting);

static void skip_field(const struct jfr_chunk *chunk, struct reader *reader, const struct jfr_field *field,
                       unsigned nesting)
{
    uint64_t count = field->is_array ? jfr_read_number(chunk, reader, JFR_INT) : 1;
    if (field->encoding == JFR_STRUCT && field->type && is_all_compact(chunk, field->type)) {
        skip_compact(reader, (uint32_t)count * (uint64_t)field->type->fields->len);
        return;
    }
    for (; count && !reader->failed; count--) {
        size_t start = reader->position;
        if (is_number(field->encoding))
            jfr_read_number(chunk, reader, field->encoding);
        else if (field->encoding != JFR_STRUCT)
            jfr_read_string(chunk, reader, field->encoding, NULL);
        else if (field->type && nesting < MAX_NESTING)
            read_fields(chunk, reader, field->type, NULL, nesting + 1);
        /* Values of no bytes would let a small file ask for endless work. */
        reader->failed |= reader->position == start;
    }
}

static void read_fields(const struct jfr_chunk *chunk, struct reader *reader, const struct jfr_type *type,
                        struct jfr_record *record, unsigned nesting)
{
    for (guint i = 0; i < type->fields->len && !reader->failed; i++) {
        const struct jfr_field *field = &g_array_index(type->fields, struct jfr_field, i);
        struct jfr_value value = {field, position_of(chunk, reader)};
        if (is_number(field->encoding) && !field->is_array)
            value.number = jfr_read_number(chunk, reader, field->encoding);
        else
            skip_field(chunk, reader, field, nesting);
        if (record)
            record->values[field->role] = value;
    }
}
/* NOLINTEND(misc-no-recursion) */

bool jfr_read_record(const struct jfr_chunk *chunk, struct reader *reader, const struct jfr_type *type,
                     struct jfr_record *record)
{
    if (record->type != type)
        *record = (struct jfr_record){.type = type};
    read_fields(chunk, reader, type, record, 0);
    return !reader->failed;
}

bool jfr_next_event(const struct jfr_chunk *chunk, struct reader *events, uint64_t *type_id,
                    struct reader *body)
{
    if (!reader_left(events))
        return false;
    size_t start = events->position;
    uint64_t size = jfr_read_number(chunk, events, JFR_INT);
    *type_id = jfr_read_number(chunk, events, chunk->is_old ? JFR_INT : JFR_LONG);
    *body = reader_slice(events, size - (events->position - start));
    return !events->failed;
}

static void read_pool(struct jfr_chunk *chunk, struct reader *body)
{
    const struct jfr_type *type = jfr_find_type(
        chunk, JFR_POOL_TYPES, jfr_read_number(chunk, body, chunk->is_old ? JFR_INT : JFR_LONG));
    uint64_t count = jfr_read_number(chunk, body, JFR_INT);
    body->failed |= count && !type;
    for (; count && type && !body->failed; count--) {
        const uint64_t key[] = {type->number, jfr_read_number(chunk, body, type->key_encoding)};
        struct jfr_constant constant = {.type = type, .position = position_of(chunk, body)};
        if (type->encoding == JFR_STRUCT)
            read_fields(chunk, body, type, NULL, 0);
        else
            skip_field(chunk, body, &(struct jfr_field){.encoding = type->encoding}, 0);
        uint32_t number = interner_add(chunk->constant_keys, key, sizeof(key));
        if (number == chunk->constants->len)
            g_array_set_size(chunk->constants, number + 1);
        g_array_index(chunk->constants, struct jfr_constant, number) = constant;
    }
}

bool jfr_read_checkpoint(struct jfr_chunk *chunk, struct reader body)
{
    /* Times, and the way to the checkpoint before. */
    for (int i = 0; i < (chunk->is_old ? 2 : 3); i++)
        jfr_read_number(chunk, &body, JFR_LONG);
    if (chunk->is_old) {
        while (reader_left(&body))
            read_pool(chunk, &body);
    } else {
        reader_u8(&body);
        for (uint64_t pools = jfr_read_number(chunk, &body, JFR_INT); pools && !body.failed; pools--)
            read_pool(chunk, &body);
    }
    return !body.failed;
}

struct jfr_constant *jfr_find_constant(const struct jfr_chunk *chunk, struct jfr_value value)
{
    if (!value.field || !value.field->is_constant || value.field->is_array)
        return NULL;
    return find_constant(chunk, value.field->type, value.number);
}

void jfr_constant_record(const struct jfr_chunk *chunk, const struct jfr_constant *constant,
                         struct jfr_record *record)
{
    struct reader reader = jfr_reader_at(chunk, constant->position);
    *record = (struct jfr_record){.type = constant->type};
    read_fields(chunk, &reader, constant->type, record, 0);
}

/* The one field of a cause is `cause`, and that of an operation `type`. */
static enum jfr_role naming_role(const struct jfr_record *record)
{
    return record->values[JFR_NAME].field ? JFR_NAME : record->values[JFR_CAUSE].field ? JFR_CAUSE : JFR_TYPE;
}

struct substring jfr_text(const struct jfr_chunk *chunk, struct jfr_value value, GString *out)
{
    g_string_truncate(out, 0);
    struct jfr_field plain = {.encoding = JFR_STRING};
    const struct jfr_constant *constant;
    for (int hops = 0; hops < MAX_NESTING && (constant = jfr_find_constant(chunk, value)); hops++) {
        struct jfr_record record;
        jfr_constant_record(chunk, constant, &record);
        value = constant->type->encoding == JFR_STRING ? (struct jfr_value){&plain, constant->position}
                                                       : record.values[naming_role(&record)];
    }
    if (value.field && value.field->encoding >= JFR_STRING && !value.field->is_array) {
        struct reader reader = jfr_reader_at(chunk, value.number);
        jfr_read_string(chunk, &reader, value.field->encoding, out);
    }
    return (struct substring){out->str, out->len};
}

int64_t jfr_ticks_to_ns(const struct jfr_chunk *chunk, int64_t ticks)
{
    if (ticks <= 0 || chunk->ticks_per_s <= 0)
        return 0;
    return (int64_t)MIN((__int128)ticks * NS_PER_S / chunk->ticks_per_s, INT64_MAX);
}
