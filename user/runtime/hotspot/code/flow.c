#include "runtime/hotspot/code/flow.h"

#include "include/x86_instruction.h"

struct flow flow_decode_x86(const uint8_t *bytes, size_t size)
{
    struct reader code = reader_over(bytes, size);
    struct x86_instruction instruction = {0};
    uint64_t start = size ? reader_le(&code, MIN(size, sizeof start)) : 0;
    x86_decode_prefixes(start, &instruction);
    x86_decode_escape(start, &instruction);
    x86_decode_modrm(start, &instruction);
    if (!x86_decode_length(&instruction) || instruction.length > size)
        return (struct flow){0};
    reader_seek(&code, instruction.length - instruction.immediate_bytes);
    uint64_t immediate = reader_le(&code, instruction.immediate_bytes);

    unsigned opcode = instruction.opcode, variant = x86_variant(&instruction);
    char form = instruction.form;
    bool jumps_indirectly =
        opcode == X86_GROUP_INDIRECT && (variant == X86_JMP_INDIRECT || variant == X86_JMP_FAR);
    return (struct flow){
        .length = instruction.length,
        .falls_through =
            form != 'x' && opcode != X86_JMP_LONG && opcode != X86_JMP_SHORT && !jumps_indirectly,
        .calls = opcode == X86_CALL || (opcode == X86_GROUP_INDIRECT && variant == X86_CALL_INDIRECT),
        .jumps = form == 'j' || form == 'J',
        .distance = (int64_t)instruction.length + (form == 'j' ? (int8_t)immediate : (int32_t)immediate),
        .could_poll = opcode == X86_TEST && variant == 0 && x86_has_memory_operand(&instruction),
    };
}

/* A signed count of instructions, in bytes. */
static int64_t branch_distance(uint32_t word, unsigned lowest_bit, unsigned bits)
{
    int64_t field = word >> lowest_bit & ((1U << bits) - 1), sign = INT64_C(1) << (bits - 1);
    return ((field ^ sign) - sign) * 4;
}

struct flow flow_decode_arm64(const uint8_t *bytes, size_t size)
{
    struct reader code = reader_over(bytes, size);
    uint32_t word = reader_le(&code, 4);
    if (code.failed)
        return (struct flow){0};
    bool is_branch = word >> 26 == 0x05, is_test = (word & 0x7e000000) == 0x36000000;
    bool is_conditional = word >> 24 == 0x54 || (word & 0x7e000000) == 0x34000000;
    bool leaves = (word & 0xffbf0000) == 0xd61f0000 /* br, ret */ || word >> 24 == 0xd4 /* traps */;
    return (struct flow){
        .length = 4,
        .falls_through = !is_branch && !leaves,
        .calls = word >> 26 == 0x25 /* bl */ || (word & 0xfffffc1f) == 0xd63f0000 /* blr */,
        .jumps = is_branch || is_test || is_conditional,
        .distance = is_branch ? branch_distance(word, 0, 26) : branch_distance(word, 5, is_test ? 14 : 19),
        .could_poll = (word & 0xfffffc1f) == 0xb940001f, /* ldr wzr, [xN] */
    };
}
