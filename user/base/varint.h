/* Writing the unsigned LEB128 numbers that base/reader.h reads, reading many at once, and folding signs into
 * them. Inline, because there is one for every frame of every stack. */
#pragma once

#include "base/reader.h"

static inline void varint_append(GString *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        g_string_append_c(out, (char)(value | 0x80));
    g_string_append_c(out, (char)value);
}

/* Reads to the end, and gives the count. `numbers` has room for one for each byte. It has no branch on where
 * a number ends, which no processor could predict. */
static inline size_t varint_read_all(struct reader *reader, uint64_t *numbers)
{
    size_t size = reader_left(reader), count = 0;
    const uint8_t *bytes = reader_bytes(reader, size);
    uint64_t number = 0, shift = 0;
    for (size_t i = 0; i < size && shift < 64; i++) {
        uint64_t more = bytes[i] >> 7;
        number |= (uint64_t)(bytes[i] & 0x7f) << shift;
        numbers[count] = number;
        count += 1 - more;
        number &= -more;
        shift = (shift + 7) & -more;
    }
    reader->failed |= shift != 0;
    return count;
}

/* Of a number in two's complement: 0, -1, 1, -2 become 0, 1, 2, 3. */
static inline uint64_t varint_fold_sign(uint64_t value)
{
    return value << 1 ^ (0 - (value >> 63));
}

static inline uint64_t varint_unfold_sign(uint64_t folded)
{
    return folded >> 1 ^ (0 - (folded & 1));
}
