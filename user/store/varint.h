/* Writing the unsigned LEB128 numbers that base/reader.h reads, and folding signs into them. Inline, because
 * a window takes one for every frame of every stack. */
#pragma once

#include <glib.h>
#include <stdint.h>

static inline void varint_append(GString *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        g_string_append_c(out, (char)(value | 0x80));
    g_string_append_c(out, (char)value);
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
