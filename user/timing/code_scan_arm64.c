#include "timing/code_scan.h"

#if defined(__aarch64__)
#include "base/reader.h"

enum {
    INSTRUCTION_BYTES = 4,
    REGISTER_MASK = 31,
    NO_REGISTER = 32,
};

static bool is_a(uint32_t instruction, uint32_t mask, uint32_t value)
{
    return (instruction & mask) == value;
}

static int64_t signed_field(uint32_t instruction, unsigned lowest_bit, unsigned bits)
{
    return (int32_t)(instruction << (32 - lowest_bit - bits)) >> (32 - bits);
}

/* In instructions, for B, B.cond, CBZ, CBNZ, TBZ and TBNZ. */
static bool branch_distance(uint32_t instruction, int64_t *distance)
{
    if (is_a(instruction, 0xfc000000, 0x14000000))
        *distance = signed_field(instruction, 0, 26);
    else if (is_a(instruction, 0xff000000, 0x54000000) || is_a(instruction, 0x7e000000, 0x34000000))
        *distance = signed_field(instruction, 5, 19);
    else if (is_a(instruction, 0x7e000000, 0x36000000))
        *distance = signed_field(instruction, 5, 14);
    else
        return false;
    return true;
}

bool code_scan_function(const uint8_t *code, size_t size, uint64_t file_offset, struct code_scan *scan)
{
    struct reader reader = reader_over(code, size);
    uint32_t last_sum = NO_REGISTER;
    while (reader_left(&reader) >= INSTRUCTION_BYTES) {
        uint64_t here = file_offset + reader.position;
        uint32_t instruction = (uint32_t)reader_le(&reader, INSTRUCTION_BYTES);
        bool is_exclusive = is_a(instruction, 0x3f800000, 0x08000000);
        bool is_add = is_a(instruction, 0xff000000, 0x8b000000);
        bool is_switch =
            is_a(instruction, 0xfffffc1f, 0xd61f0000) && (instruction >> 5 & REGISTER_MASK) == last_sum;
        int64_t distance;
        scan->entry_unprobeable |= here == file_offset && is_exclusive;
        if (is_a(instruction, 0xfffffc1f, 0xd65f0000)) {
            g_array_append_val(scan->returns, here);
        } else if (branch_distance(instruction, &distance)) {
            uint64_t target = here + (uint64_t)(distance * INSTRUCTION_BYTES);
            g_array_append_val(scan->jumps, target);
        } else if (is_a(instruction, 0xfe200000, 0xd6000000) && !is_switch) {
            /* BR, and the authenticating forms of BR and RET, which the kernel cannot probe. */
            scan->jumps_indirectly = true;
        }
        last_sum = is_add ? instruction & REGISTER_MASK : NO_REGISTER;
    }
    return true;
}
#endif
