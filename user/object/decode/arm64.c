#include "object/decode/instruction.h"

#define NOP 0xd503201fU
/* Its number means the stack pointer in some fields, and zero in the others. */
#define ZERO_REGISTER 31

static uint32_t field(uint32_t word, unsigned low, unsigned width)
{
    return word >> low & ((1U << width) - 1);
}

static int32_t signed_field(uint32_t word, unsigned low, unsigned width)
{
    return (int32_t)field(word, low, width) - (int32_t)(field(word, low + width - 1, 1) << width);
}

static uint32_t bit_unless_zero(uint32_t number)
{
    return number == ZERO_REGISTER ? 0 : 1U << number;
}

static void note_sum(struct instruction *instruction, uint32_t to, uint32_t from, int32_t addend)
{
    instruction->sum = (struct sum){true, (uint8_t)to, (uint8_t)from, addend};
    instruction->written |= 1U << to;
}

static struct transfer transfer_of(bool is_load, uint32_t number, uint32_t base, int32_t offset)
{
    if (number == ZERO_REGISTER)
        return (struct transfer){0};
    return (struct transfer){is_load ? TRANSFER_LOAD : TRANSFER_STORE, (uint8_t)number, (uint8_t)base,
                             offset};
}

/* stp and ldp */
static void decode_pair(struct instruction *instruction, uint32_t word)
{
    bool is_vector = field(word, 26, 1), is_load = field(word, 22, 1);
    uint32_t base = field(word, 5, 5), first = field(word, 0, 5), second = field(word, 10, 5);
    int32_t width = 4 << (is_vector ? field(word, 30, 2) : field(word, 31, 1));
    int32_t offset = signed_field(word, 15, 7) * width;
    if (field(word, 23, 1)) {
        note_sum(instruction, base, base, offset);
        offset = field(word, 24, 1) ? offset : 0;
    }
    if (!is_vector && is_load)
        instruction->written |= bit_unless_zero(first) | bit_unless_zero(second);
    if (!is_vector && width == 8) {
        instruction->transfers[0] = transfer_of(is_load, first, base, offset);
        instruction->transfers[1] = transfer_of(is_load, second, base, offset + width);
    }
}

/* str and ldr with a constant offset: scaled, unscaled, or written back. */
static void decode_single(struct instruction *instruction, uint32_t word)
{
    bool is_scaled = field(word, 24, 1), is_vector = field(word, 26, 1), is_whole = field(word, 30, 2) == 3;
    uint32_t base = field(word, 5, 5), operation = field(word, 22, 2);
    int32_t offset = is_scaled ? (int32_t)field(word, 10, 12) * 8 : signed_field(word, 12, 9);
    if (!is_scaled && field(word, 10, 1)) {
        note_sum(instruction, base, base, offset);
        offset = field(word, 11, 1) ? offset : 0;
    }
    bool is_prefetch = is_whole && operation >= 2;
    if (is_vector || is_prefetch)
        return;
    if (operation != 0)
        instruction->written |= bit_unless_zero(field(word, 0, 5));
    if (is_whole)
        instruction->transfers[0] = transfer_of(operation != 0, field(word, 0, 5), base, offset);
}

/* Of the rarer forms, every register that they might write counts as written. */
static void decode_memory(struct instruction *instruction, uint32_t word)
{
    uint32_t first = bit_unless_zero(field(word, 0, 5));
    instruction->discards_load = (word & 0xfffffc1f) == 0xb940001f;
    instruction->refuses_uprobe = (word & 0x3f800000) == 0x08000000; /* exclusive accesses */
    if ((word & 0x3a000000) == 0x28000000)
        decode_pair(instruction, word);
    else if ((word & 0x3b000000) == 0x39000000 || (word & 0x3b200000) == 0x38000000)
        decode_single(instruction, word);
    else if ((word & 0xbe800000) == 0x0c800000) /* a structure of vectors, written back */
        instruction->written = 1U << field(word, 5, 5);
    else if ((word & 0x3f000000) == 0x08000000) /* exclusive and ordered accesses */
        instruction->written =
            first | bit_unless_zero(field(word, 10, 5)) | bit_unless_zero(field(word, 16, 5));
    else if (!field(word, 26, 1) && (word & 0x3fe00c00) != 0x38200800) /* all but a store at an index */
        instruction->written = first;
}

static void decode_arithmetic(struct instruction *instruction, uint32_t word)
{
    uint32_t to = field(word, 0, 5);
    bool may_write_sp = (word & 0x3f800000) == 0x11000000 || (word & 0x3fe00000) == 0x0b200000 ||
                        ((word & 0x1f800000) == 0x12000000 && field(word, 29, 2) != 3);
    instruction->adds_registers = (word & 0xff000000) == 0x8b000000;
    if ((word & 0xbf800000) == 0x91000000) { /* add or sub of a constant */
        int32_t amount = (int32_t)(field(word, 10, 12) << (12 * field(word, 22, 1)));
        note_sum(instruction, to, field(word, 5, 5), field(word, 30, 1) ? -amount : amount);
    } else if ((word & 0xffe0ffe0) == 0xaa0003e0 && to != ZERO_REGISTER &&
               field(word, 16, 5) != ZERO_REGISTER) {
        note_sum(instruction, to, field(word, 16, 5), 0); /* mov */
    } else if ((word & 0x1fe00000) != 0x1a400000) {       /* all but ccmp */
        instruction->written = may_write_sp ? 1U << to : bit_unless_zero(to);
    }
}

static uint32_t written_by_others(uint32_t word)
{
    bool converts_to_integer = (word & 0x5f20fc00) == 0x1e200000 && !(0x8c >> field(word, 16, 3) & 1);
    bool converts_to_fixed_point = (word & 0x5f3e0000) == 0x1e180000;
    bool extracts_element = (word & 0xbfe0ec00) == 0x0e002c00;
    bool reads_system_register = (word & 0xfff00000) == 0xd5300000;
    bool counts_elements = (word & 0xff20e000) == 0x0420e000 || (word & 0xff3fc200) == 0x25208000;
    if ((word & 0xffa0f800) == 0x04205000) /* addvl and addpl */
        return 1U << field(word, 0, 5);
    return converts_to_integer || converts_to_fixed_point || extracts_element || reads_system_register ||
                   counts_elements
               ? bit_unless_zero(field(word, 0, 5))
               : 0;
}

static struct instruction control(enum instruction_kind kind, int32_t words, uint32_t written)
{
    return (struct instruction){.kind = kind, .length = 4, .target = (int64_t)words * 4, .written = written};
}

/* br and ret, plain or authenticated. */
static struct instruction decode_register_jump(uint32_t word)
{
    bool is_authenticated = field(word, 11, 1), is_ret = field(word, 22, 1);
    uint32_t number = field(word, 5, 5);
    struct instruction instruction = control(INSTRUCTION_INDIRECT_JUMP, 0, 0);
    instruction.refuses_uprobe = is_authenticated;
    if (word == 0xd65f03c0 || (word & 0xfffffbff) == 0xd65f0bff)
        instruction.kind = INSTRUCTION_RETURN;
    else if (!is_authenticated)
        instruction.jump_source =
            (struct jump_source){is_ret ? JUMP_TO_CALLER : JUMP_FROM_REGISTER, (uint8_t)number};
    return instruction;
}

static struct instruction decode_control(uint32_t word)
{
    if ((word & 0xfc000000) == 0x14000000) /* b */
        return control(INSTRUCTION_JUMP, signed_field(word, 0, 26), 0);
    if ((word & 0xfc000000) == 0x94000000) /* bl */
        return control(INSTRUCTION_CALL, signed_field(word, 0, 26), 1U << ARM64_LR);
    if ((word & 0xff000000) == 0x54000000 || (word & 0x7e000000) == 0x34000000) /* b.cond, cbz */
        return control(INSTRUCTION_BRANCH, signed_field(word, 5, 19), 0);
    if ((word & 0x7e000000) == 0x36000000) /* tbz */
        return control(INSTRUCTION_BRANCH, signed_field(word, 5, 14), 0);
    if ((word & 0xfefff000) == 0xd63f0000) /* blr */
        return control(INSTRUCTION_INDIRECT_CALL, 0, 1U << ARM64_LR);
    if ((word & 0xfebff000) == 0xd61f0000)
        return decode_register_jump(word);
    if ((word & 0xffe0001f) == 0xd4000001) /* svc */
        return control(INSTRUCTION_SYSTEM_CALL, 0, 1);
    if (word >> 24 == 0xd4 || word >> 16 == 0) /* brk, hlt, dcps and udf */
        return control(INSTRUCTION_TRAP, 0, 0);
    return control(word == NOP ? INSTRUCTION_PADDING : INSTRUCTION_PLAIN, 0, 0);
}

struct instruction instruction_decode_arm64(struct reader code)
{
    uint32_t word = (uint32_t)reader_le(&code, 4);
    if (code.failed)
        return control(INSTRUCTION_UNKNOWN, 0, 0);
    struct instruction instruction = decode_control(word);
    if (instruction.kind != INSTRUCTION_PLAIN)
        return instruction;
    if ((word & 0x0a000000) == 0x08000000)
        decode_memory(&instruction, word);
    else if ((word & 0x1c000000) == 0x10000000 || (word & 0x0e000000) == 0x0a000000)
        decode_arithmetic(&instruction, word);
    else
        instruction.written = written_by_others(word);
    return instruction;
}
