/* Walks protobuf's wire format in place. A generated parser would hold a whole pprof file as objects, at many
 * times its size. Damage marks the reader as failed. */
#pragma once

#include "base/reader.h"

enum wire_type {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_BYTES = 2,
    WIRE_FIXED32 = 5,
};

struct wire_field {
    uint64_t number;
    enum wire_type type;
    uint64_t value;      /* 0 for WIRE_BYTES */
    struct reader bytes; /* empty for the others */
};

static inline bool wire_next(struct reader *message, struct wire_field *field)
{
    if (!reader_left(message))
        return false;
    uint64_t tag = reader_varint(message);
    *field = (struct wire_field){.number = tag >> 3, .type = tag & 7};
    if (field->type == WIRE_VARINT)
        field->value = reader_varint(message);
    else if (field->type == WIRE_BYTES)
        field->bytes = reader_slice(message, reader_varint(message));
    else if (field->type == WIRE_FIXED64 || field->type == WIRE_FIXED32)
        field->value = reader_le(message, field->type == WIRE_FIXED64 ? 8 : 4);
    else
        message->failed = true;
    return !message->failed;
}

/* The next occurrence of one field. */
static inline bool wire_find(struct reader *message, uint64_t number, struct wire_field *field)
{
    while (wire_next(message, field)) {
        if (field->number == number)
            return true;
    }
    return false;
}

/* A numeric field of a small message: its last occurrence, or 0. */
static inline uint64_t wire_number(struct reader message, uint64_t number)
{
    uint64_t value = 0;
    for (struct wire_field field; wire_find(&message, number, &field);)
        value = field.value;
    return value;
}

/* Appends one occurrence of a repeated number, packed or not, to an array of uint64_t. */
static inline bool wire_append_numbers(struct wire_field field, GArray *numbers)
{
    if (field.type != WIRE_BYTES)
        g_array_append_val(numbers, field.value);
    while (reader_left(&field.bytes)) {
        uint64_t number = reader_varint(&field.bytes);
        g_array_append_val(numbers, number);
    }
    return !field.bytes.failed;
}

static inline bool wire_is_whole(struct reader message)
{
    for (struct wire_field field; wire_next(&message, &field);)
        continue;
    return !message.failed;
}
