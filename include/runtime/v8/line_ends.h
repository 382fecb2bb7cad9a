/* Counts the ends of lines in a script's source, eight bytes at a time and with no branch. JavaScript ends a
 * line at LF, at a CR that no LF follows, and at U+2028 and U+2029. */
#pragma once

#include <linux/types.h>

struct v8_lanes {
    __u64 bits; /* of a character */
    __u64 ones; /* the lowest bit of each */
    __u64 low;  /* all but the highest bit of each */
    __u64 wide; /* all set if characters have 16 bits */
};

static inline __attribute__((always_inline)) struct v8_lanes v8_lanes_of(__u64 is_utf16)
{
    __u64 wide = -is_utf16, ones = 0x0101010101010101ULL & ~(wide & 0xff00ff00ff00ff00ULL);
    return (struct v8_lanes){8 << is_utf16, ones, ~(ones << ((8 << is_utf16) - 1)), wide};
}

/* The highest bit of each character that is 0. */
static inline __attribute__((always_inline)) __u64 v8_zero_lanes(const struct v8_lanes *lanes, __u64 word)
{
    return ~(((word & lanes->low) + lanes->low) | word | lanes->low);
}

/* Among the characters of `word` that `mask` covers. `next` is the word after it. */
static inline __attribute__((always_inline)) __u64 v8_count_line_ends(const struct v8_lanes *lanes,
                                                                      __u64 word, __u64 next, __u64 mask)
{
    __u64 following = word >> lanes->bits | next << (64 - lanes->bits), feeds = lanes->ones * '\n';
    __u64 ends =
        v8_zero_lanes(lanes, word ^ feeds) |
        (v8_zero_lanes(lanes, word ^ lanes->ones * '\r') & ~v8_zero_lanes(lanes, following ^ feeds)) |
        (v8_zero_lanes(lanes, (word | lanes->ones) ^ 0x2029202920292029ULL) & lanes->wide);
    return ((ends & mask) >> 7) * 0x0101010101010101ULL >> 56;
}
