/* A bounds-checked reader of untrusted bytes. A read past the end gives zero and marks the reader as failed
 * for good, so a caller may read a whole record and check once. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

struct reader {
    const uint8_t *data;
    size_t size;
    size_t position;
    bool failed;
};

static inline struct reader reader_over(const void *data, size_t size)
{
    return (struct reader){.data = data, .size = size};
}

static inline size_t reader_left(const struct reader *reader)
{
    return reader->failed ? 0 : reader->size - reader->position;
}

/* The next `count` bytes, or NULL. */
static inline const uint8_t *reader_bytes(struct reader *reader, uint64_t count)
{
    if (reader->failed || count > reader->size - reader->position) {
        reader->failed = true;
        return NULL;
    }
    reader->position += count;
    return reader->data + reader->position - count;
}

static inline bool reader_seek(struct reader *reader, uint64_t position)
{
    if (reader->failed || position > reader->size)
        reader->failed = true;
    else
        reader->position = position;
    return !reader->failed;
}

/* A reader of the next `count` bytes, which this one passes over. */
static inline struct reader reader_slice(struct reader *reader, uint64_t count)
{
    const uint8_t *bytes = reader_bytes(reader, count);
    return reader->failed ? (struct reader){.failed = true} : reader_over(bytes, count);
}

static inline uint8_t reader_u8(struct reader *reader)
{
    const uint8_t *byte = reader_bytes(reader, 1);
    return byte ? *byte : 0;
}

/* Little-endian and big-endian integers of 1 to 8 bytes. */
static inline uint64_t reader_le(struct reader *reader, size_t width)
{
    const uint8_t *bytes = reader_bytes(reader, width);
    uint64_t value = 0;
    for (size_t i = width; bytes && i > 0; i--)
        value = value << 8 | bytes[i - 1];
    return value;
}

static inline uint64_t reader_be(struct reader *reader, size_t width)
{
    const uint8_t *bytes = reader_bytes(reader, width);
    uint64_t value = 0;
    for (size_t i = 0; bytes && i < width; i++)
        value = value << 8 | bytes[i];
    return value;
}

/* Unsigned LEB128, which is also protobuf's varint. */
static inline uint64_t reader_varint(struct reader *reader)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint8_t byte = reader_u8(reader);
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (!(byte & 0x80))
            return reader->failed ? 0 : value;
    }
    reader->failed = true;
    return 0;
}

/* True while no read has failed; otherwise an error that names `what` and the position. */
static inline bool reader_check(const struct reader *reader, const char *what, GError **error)
{
    return !reader->failed || fail(error, "%s is cut short or damaged at byte %zu", what, reader->position);
}
