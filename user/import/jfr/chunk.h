/* One chunk of a JFR file, held in memory: its types, its constant pools and its records. Each chunk
 * describes its own types, so fields are found by name and never by place. Format 0.9 and the later ones
 * differ in encoding and in names, and look the same through this header. */
#pragma once

#include "base/interner.h"
#include "base/reader.h"
#include "import/source/substring.h"

enum {
    JFR_HEADER_BYTES = 68,
    JFR_COMPACT_BYTES = 9,
    JFR_METADATA_EVENT = 0,
    JFR_CHECKPOINT_EVENT = 1,
};

enum jfr_encoding {
    JFR_STRUCT,
    JFR_BYTE,
    JFR_SHORT,
    JFR_INT,
    JFR_LONG,
    JFR_FLOAT,
    JFR_DOUBLE,
    JFR_STRING,
    JFR_OLD_UTF8,
    JFR_OLD_UTF16,
};

/* The fields that hearth uses, whatever their names in a given type. */
enum jfr_role {
    JFR_UNUSED,
    JFR_START_TIME,
    JFR_END_TIME,
    JFR_DURATION,
    JFR_THREAD,
    JFR_STACK,
    JFR_STATE,
    JFR_CLASS,
    JFR_BYTES,
    JFR_TLAB_BYTES,
    JFR_SAMPLES,
    JFR_NAME,
    JFR_OS_NAME,
    JFR_OS_THREAD_ID,
    JFR_VALUE,
    JFR_TRUNCATED,
    JFR_FRAMES,
    JFR_METHOD,
    JFR_LINE,
    JFR_TYPE,
    JFR_DESCRIPTOR,
    JFR_OBJECT,
    JFR_CAUSE,
    JFR_OPERATION_NAME,
    JFR_AT_SAFEPOINT,
    JFR_PAUSE_ID, /* of a collection or a safepoint */
    JFR_ROLES,
};

struct jfr_field {
    enum jfr_role role;
    enum jfr_encoding encoding;
    bool is_array;
    bool is_constant;      /* the value is a key into the pool of `type` */
    struct jfr_type *type; /* of a struct or a constant */
};

struct jfr_type {
    uint32_t number;
    char *name;
    GArray *fields;
    enum jfr_encoding key_encoding;
    enum jfr_encoding encoding; /* JFR_STRUCT unless it is a primitive */
    const void *use;            /* for the caller */
};

struct jfr_constant {
    const struct jfr_type *type;
    size_t position;
    /* For the caller: what it made of the constant, which it does in one way for each role. */
    enum jfr_role made_as;
    uint32_t made;
};

/* For a string or an array, `number` is its position. */
struct jfr_value {
    const struct jfr_field *field; /* NULL if the record has none such */
    uint64_t number;
};

/* Zero to begin with. It is cleared only when it is read again as another type. */
struct jfr_record {
    const struct jfr_type *type;
    struct jfr_value values[JFR_ROLES];
};

struct jfr_chunk {
    struct reader bytes;
    bool is_old;  /* format 0.9 */
    bool compact; /* integers are of variable length */
    size_t events_position;
    int64_t start_unix_ns, duration_ns, start_ticks, ticks_per_s;
    struct interner *type_ids; /* numbered like `types` */
    GPtrArray *types;
    const struct jfr_type *low_event_types[512]; /* by ID: every event needs its type */
    const struct jfr_type *string_type;
    struct interner *constant_keys; /* numbered like `constants` */
    GArray *constants;
};

/* The spaces of IDs, which are one from format 1.0 on. */
enum jfr_space {
    JFR_EVENT_TYPES,
    JFR_POOL_TYPES,
    JFR_OLD_STRUCTS,
};

struct jfr_chunk *jfr_chunk_create(const void *bytes, size_t size, bool is_old);
void jfr_chunk_destroy(struct jfr_chunk *chunk);
DEFINE_AUTO(jfr_chunk, jfr_chunk_destroy)

/* Read the header and the types; false if they are damaged. */
bool jfr_read_metadata(struct jfr_chunk *chunk);
bool jfr_read_old_metadata(struct jfr_chunk *chunk);

/* For those two. A type is made when it is first mentioned. */
struct jfr_type *jfr_mention_type(struct jfr_chunk *chunk, enum jfr_space space, uint64_t id);
enum jfr_role jfr_role_of(struct substring field_name);

/* Appends the text as UTF-8 unless `out` is NULL. */
void jfr_read_string(const struct jfr_chunk *chunk, struct reader *reader, enum jfr_encoding encoding,
                     GString *out);

/* The next event: its type's ID and its fields. False at the end, and on damage, which fails `events`. */
bool jfr_next_event(const struct jfr_chunk *chunk, struct reader *events, uint64_t *type_id,
                    struct reader *body);
const struct jfr_type *jfr_find_type(const struct jfr_chunk *chunk, enum jfr_space space, uint64_t id);
bool jfr_read_checkpoint(struct jfr_chunk *chunk, struct reader body);
bool jfr_read_record(const struct jfr_chunk *chunk, struct reader *reader, const struct jfr_type *type,
                     struct jfr_record *record);

/* What a value refers to, or NULL. Constants stay in place once all checkpoints are read. */
struct jfr_constant *jfr_find_constant(const struct jfr_chunk *chunk, struct jfr_value value);
void jfr_constant_record(const struct jfr_chunk *chunk, const struct jfr_constant *constant,
                         struct jfr_record *record);
/* Replaces `out` with a string, or with the name of what a constant refers to, and returns its text. */
struct substring jfr_text(const struct jfr_chunk *chunk, struct jfr_value value, GString *out);
struct reader jfr_reader_at(const struct jfr_chunk *chunk, uint64_t position);
int64_t jfr_ticks_to_ns(const struct jfr_chunk *chunk, int64_t ticks);

static inline bool jfr_is_compact(const struct jfr_chunk *chunk, enum jfr_encoding encoding)
{
    return chunk->compact && encoding >= JFR_SHORT && encoding <= JFR_LONG;
}

/* A compact number is LEB128, except that a ninth byte gives all eight of its bits. */
static inline uint64_t jfr_read_number(const struct jfr_chunk *chunk, struct reader *reader,
                                       enum jfr_encoding encoding)
{
    static const uint8_t widths[JFR_OLD_UTF16 + 1] = {
        [JFR_BYTE] = 1, [JFR_SHORT] = 2, [JFR_INT] = 4, [JFR_LONG] = 8, [JFR_FLOAT] = 4, [JFR_DOUBLE] = 8,
    };
    if (!jfr_is_compact(chunk, encoding))
        return reader_be(reader, widths[encoding]);
    uint64_t value = 0;
    for (size_t i = 0, left = reader_left(reader); i < left; i++) {
        uint64_t byte = reader->data[reader->position + i];
        if (byte < 0x80 || i == JFR_COMPACT_BYTES - 1) {
            reader->position += i + 1;
            return value | byte << 7 * i;
        }
        value |= (byte & 0x7f) << 7 * i;
    }
    reader->failed = true;
    return 0;
}
