#include "object/instruction.h"
#include "object/row_list.h"

#define NOP 0xd503201fU

static uint32_t field(uint32_t word, unsigned low, unsigned width)
{
    return word >> low & ((1U << width) - 1);
}

static int32_t signed_field(uint32_t word, unsigned low, unsigned width)
{
    return (int32_t)field(word, low, width) - (int32_t)(field(word, low + width - 1, 1) << width);
}

static void note_transfer(struct instruction *instruction, uint32_t number, bool is_load, int32_t offset)
{
    struct stack_transfer transfer = {is_load ? TRANSFER_RESTORE : TRANSFER_SAVE, offset};
    if (number == ARM64_FP)
        instruction->frame_pointer = transfer;
    if (number == ARM64_LR)
        instruction->link_register = transfer;
}

/* stp and ldp at the stack pointer. */
static void decode_pair(struct instruction *instruction, uint32_t word)
{
    bool is_vector = field(word, 26, 1);
    bool writes_back = field(word, 23, 1);
    int32_t width = 4 << (is_vector ? field(word, 30, 2) : field(word, 31, 1));
    int32_t offset = signed_field(word, 15, 7) * width;
    if (writes_back) {
        instruction->stack_growth = -offset;
        offset = field(word, 24, 1) ? 0 : -offset;
    }
    if (!is_vector && width == 8) {
        note_transfer(instruction, field(word, 0, 5), field(word, 22, 1), offset);
        note_transfer(instruction, field(word, 10, 5), field(word, 22, 1), offset + width);
    }
}

/* str and ldr at the stack pointer, with a scaled offset or with one that is written back. */
static void decode_single(struct instruction *instruction, uint32_t word)
{
    int32_t offset = (int32_t)field(word, 10, 12) * 8;
    if (!field(word, 24, 1)) {
        instruction->stack_growth = -signed_field(word, 12, 9);
        offset = field(word, 11, 1) ? 0 : instruction->stack_growth;
    }
    if (field(word, 30, 2) == 3 && !field(word, 26, 1))
        note_transfer(instruction, field(word, 0, 5), field(word, 22, 1), offset);
}

static void decode_stack_use(struct instruction *instruction, uint32_t word)
{
    bool from_sp = field(word, 5, 5) == ARM64_SP;
    bool to_sp = field(word, 0, 5) == ARM64_SP;
    bool adds_constant = (word & 0xbf800000) == 0x91000000;
    bool adds_register = (word & 0xbfe00000) == 0x8b200000;
    bool masks = (word & 0xff800000) == 0x92000000;
    if (to_sp && from_sp && adds_constant) {
        int32_t amount = (int32_t)(field(word, 10, 12) << (12 * field(word, 22, 1)));
        instruction->stack_growth = field(word, 30, 1) ? amount : -amount;
    } else if (to_sp && (adds_constant || adds_register || masks)) {
        instruction->kind = INSTRUCTION_UNKNOWN;
    } else if (from_sp && (word & 0x3a000000) == 0x28000000) {
        decode_pair(instruction, word);
    } else if (from_sp && ((word & 0x3b000000) == 0x39000000 || (word & 0x3b200400) == 0x38000400)) {
        decode_single(instruction, word);
    }
}

static struct instruction transfer_to(enum instruction_kind kind, int32_t words)
{
    return (struct instruction){.kind = kind, .length = 4, .target = (int64_t)words * 4};
}

struct instruction instruction_decode_arm64(struct reader code)
{
    uint32_t word = (uint32_t)reader_le(&code, 4);
    if ((word & 0xfc000000) == 0x14000000) /* b */
        return transfer_to(INSTRUCTION_JUMP, signed_field(word, 0, 26));
    if ((word & 0xff000000) == 0x54000000 || (word & 0x7e000000) == 0x34000000) /* b.cond, cbz */
        return transfer_to(INSTRUCTION_BRANCH, signed_field(word, 5, 19));
    if ((word & 0x7e000000) == 0x36000000) /* tbz */
        return transfer_to(INSTRUCTION_BRANCH, signed_field(word, 5, 14));

    struct instruction instruction = {.kind = INSTRUCTION_PLAIN, .length = 4};
    if (code.failed)
        instruction.kind = INSTRUCTION_UNKNOWN;
    else if (word == NOP || word == 0)
        instruction.kind = INSTRUCTION_PADDING;
    else if ((word & 0xffbff000) == 0xd61f0000) /* ret, br */
        instruction.kind = INSTRUCTION_LEAVE;
    else if ((word & 0xffe0001f) == 0xd4200000) /* brk */
        instruction.kind = INSTRUCTION_TRAP;
    else
        decode_stack_use(&instruction, word);
    return instruction;
}
