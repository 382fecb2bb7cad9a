/* The source line of an instruction. An instruction sequence has an array of entries with lines, and a bit
 * for each word of code, set where the next entry begins. So an entry's number is the count of the bits up to
 * the instruction, and Ruby keeps partial counts to make that quick. */
#pragma once

#include "bpf/runtime/ruby/state.h"

/* The first positions have their counts outright, nine of seven bits to a word. */
#define RUBY_DIRECT_POSITIONS 54
/* A block has the count before it, then seven counts of nine bits from its start to each later word of bits,
 * then eight such words. */
#define RUBY_BLOCK_POSITIONS 512
#define RUBY_BLOCK_BYTES 80

WALK_INLINE __u64 count_bits(__u64 word)
{
    word -= word >> 1 & 0x5555555555555555;
    word = (word & 0x3333333333333333) + (word >> 2 & 0x3333333333333333);
    return ((word + (word >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56;
}

/* How many entries begin at or before the position; 0 if that cannot be read. */
WALK_INLINE __u64 ruby_count_entries(struct walk *walk, __u64 index, __u64 position)
{
    if (position < RUBY_DIRECT_POSITIONS)
        return heap_word(walk, index + position / 9 * 8) >> position % 9 * 7 & 127;
    position -= RUBY_DIRECT_POSITIONS;
    __u64 block =
        index + RUBY_DIRECT_POSITIONS / 9 * 8ULL + position / RUBY_BLOCK_POSITIONS * RUBY_BLOCK_BYTES;
    if (!copy_object(walk, block, RUBY_BLOCK_BYTES))
        return 0;
    __u64 word = position % RUBY_BLOCK_POSITIONS / 64;
    return (__u32)copied(walk, 0) + (word ? copied(walk, 8) >> (word - 1) * 9 & 511 : 0) +
           count_bits(copied(walk, 16 + 8 * word) << (63 - position % 64));
}

/* For the body that was copied last. Leaves the line in the state, or 0: generated code sets a frame's `pc`
 * only when it has to, and until then that is some earlier frame's. */
WALK_FUNCTION(int, ruby_find_line, struct walk *walk, __u64 pc)
{
    if (!walk)
        return 0;
    __u64 info = ruby_layout(walk)->insns_info, position = (pc - copied(walk, BODY_ISEQ_ENCODED)) / 8;
    __u64 entries = copied(walk, info), count = (__u32)copied(walk, info + INSNS_INFO_SIZE), number = 1;
    ruby_state(walk)->line = 0;
    if (position > (__u32)copied(walk, BODY_ISEQ_SIZE))
        return 0;
    /* It has moved past the instruction that is running. */
    if (count > 1)
        number = ruby_count_entries(walk, copied(walk, info + INSNS_INFO_INDEX), position - (position > 0));
    if (number - 1 < count && copy_object(walk, entries + (number - 1) * INSN_INFO_BYTES, 4) &&
        (__s32)copied(walk, 0) > 0)
        ruby_state(walk)->line = (__u32)copied(walk, 0);
    return 0;
}
