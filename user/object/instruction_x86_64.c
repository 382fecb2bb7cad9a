#include "object/instruction.h"

/* Registers as instructions number them. */
enum {
    ENCODED_RSP = 4,
    ENCODED_RBP = 5,
};

enum {
    REX_BASE = 1,
    REX_REGISTER = 4,
    REX_WIDE = 8,
};

/* The ModRM byte and what follows it. */
struct operands {
    unsigned operation; /* the middle field, where it extends the opcode */
    bool register_is_sp;
    bool other_is_sp;
};

static int64_t read_signed(struct reader *code, size_t width)
{
    uint64_t value = reader_le(code, width);
    return width == 1 ? (int8_t)value : (int32_t)value;
}

static struct operands read_operands(struct reader *code, uint8_t rex)
{
    uint8_t byte = reader_u8(code);
    unsigned mode = byte >> 6;
    unsigned base = byte & 7;
    struct operands operands = {.operation = byte >> 3 & 7};
    operands.register_is_sp = operands.operation == ENCODED_RSP && !(rex & REX_REGISTER);
    operands.other_is_sp = mode == 3 && base == ENCODED_RSP && !(rex & REX_BASE);
    if (mode != 3 && base == ENCODED_RSP)
        base = reader_u8(code) & 7;
    if (mode == 1)
        reader_bytes(code, 1);
    else if (mode == 2 || (mode == 0 && base == ENCODED_RBP))
        reader_bytes(code, 4);
    return operands;
}

static struct instruction plain_unless(bool writes_sp)
{
    return (struct instruction){.kind = writes_sp ? INSTRUCTION_UNKNOWN : INSTRUCTION_PLAIN};
}

static struct instruction push_or_pop(uint8_t opcode, uint8_t rex)
{
    bool is_push = opcode < 0x58;
    unsigned number = (opcode & 7U) | (rex & REX_BASE ? 8U : 0U);
    struct instruction instruction = plain_unless(number == ENCODED_RSP);
    instruction.stack_growth = is_push ? 8 : -8;
    if (number == ENCODED_RBP)
        instruction.frame_pointer.direction = is_push ? TRANSFER_SAVE : TRANSFER_RESTORE;
    return instruction;
}

/* add, sub, cmp and the like, with a constant. */
static struct instruction arithmetic(struct reader *code, uint8_t rex, size_t constant_width)
{
    enum {
        ADD = 0,
        SUBTRACT = 5
    };
    struct operands operands = read_operands(code, rex);
    int64_t constant = read_signed(code, constant_width);
    if (!operands.other_is_sp)
        return plain_unless(false);
    bool is_known = (operands.operation == ADD || operands.operation == SUBTRACT) && constant != INT32_MIN;
    struct instruction instruction = plain_unless(!is_known);
    instruction.stack_growth = is_known ? (int32_t)(operands.operation == ADD ? -constant : constant) : 0;
    return instruction;
}

static struct instruction transfer_to(enum instruction_kind kind, struct reader *code, size_t width)
{
    int64_t distance = read_signed(code, width);
    return (struct instruction){.kind = kind, .target = distance + (int64_t)code->position};
}

static struct instruction two_byte_opcode(struct reader *code, uint8_t rex)
{
    uint8_t opcode = reader_u8(code);
    if (opcode >= 0x80 && opcode <= 0x8f)
        return transfer_to(INSTRUCTION_BRANCH, code, 4);
    if (opcode == 0x1e || opcode == 0x1f) { /* endbr64, and the long nops */
        read_operands(code, rex);
        return (struct instruction){.kind = opcode == 0x1f ? INSTRUCTION_PADDING : INSTRUCTION_PLAIN};
    }
    return plain_unless(true);
}

static struct instruction through_pointer(struct reader *code, uint8_t rex)
{
    enum {
        CALL = 2,
        JUMP = 4
    };
    unsigned operation = read_operands(code, rex).operation;
    return operation == JUMP ? (struct instruction){.kind = INSTRUCTION_LEAVE}
                             : plain_unless(operation != CALL);
}

static struct instruction with_constant(struct reader *code, uint8_t rex, size_t constant_width)
{
    bool writes_sp = read_operands(code, rex).other_is_sp;
    reader_bytes(code, constant_width);
    return plain_unless(writes_sp);
}

/* test, which has a constant, and not, neg, mul and div. */
static struct instruction test_or_unary(struct reader *code, uint8_t rex, size_t constant_width)
{
    struct operands operands = read_operands(code, rex);
    reader_bytes(code, operands.operation < 2 ? constant_width : 0);
    return plain_unless(operands.other_is_sp);
}

static struct instruction decode(struct reader *code, uint8_t opcode, uint8_t rex)
{
    switch (opcode) {
    case 0x0f:
        return two_byte_opcode(code, rex);
    case 0x01: /* add, sub, xor, cmp, test and mov, to the other operand */
    case 0x29:
    case 0x31:
    case 0x39:
    case 0x85:
    case 0x88:
    case 0x89:
    case 0xd1: /* a shift by one */
        return with_constant(code, rex, 0);
    case 0x8a: /* mov and lea, to the register */
    case 0x8b:
    case 0x8d:
        return plain_unless(read_operands(code, rex).register_is_sp);
    case 0x80: /* byte arithmetic, a shift, and a byte mov */
    case 0xc1:
    case 0xc6:
        return with_constant(code, rex, 1);
    case 0xc7:
        return with_constant(code, rex, 4);
    case 0x81:
    case 0x83:
        return arithmetic(code, rex, opcode == 0x81 ? 4 : 1);
    case 0xf6:
    case 0xf7:
        return test_or_unary(code, rex, opcode == 0xf7 ? 4 : 1);
    case 0x3d: /* cmp with rax, and call */
    case 0xe8:
        reader_bytes(code, 4);
        return plain_unless(false);
    case 0x50 ... 0x5f:
        return push_or_pop(opcode, rex);
    case 0xb8 ... 0xbf:
        reader_bytes(code, rex & REX_WIDE ? 8 : 4);
        return plain_unless((opcode & 7) == ENCODED_RSP);
    case 0x70 ... 0x7f:
        return transfer_to(INSTRUCTION_BRANCH, code, 1);
    case 0xe9:
    case 0xeb:
        return transfer_to(INSTRUCTION_JUMP, code, opcode == 0xe9 ? 4 : 1);
    case 0xff:
        return through_pointer(code, rex);
    case 0xc3:
        return (struct instruction){.kind = INSTRUCTION_LEAVE};
    case 0x90: /* nop, and the int3 that lld pads with */
    case 0xcc:
        return (struct instruction){.kind = INSTRUCTION_PADDING};
    default:
        return plain_unless(true);
    }
}

struct instruction instruction_decode_x86_64(struct reader code)
{
    bool is_narrow = false;
    uint8_t opcode = reader_u8(&code);
    for (; opcode == 0x66 || opcode == 0x2e || opcode == 0xf2 || opcode == 0xf3; opcode = reader_u8(&code))
        is_narrow |= opcode == 0x66;
    uint8_t rex = 0;
    if ((opcode & 0xf0) == 0x40) {
        rex = opcode;
        opcode = reader_u8(&code);
    }
    struct instruction instruction = decode(&code, opcode, rex);
    instruction.length = code.position;
    /* The operand-size prefix changes the length of constants, and is expected only in padding and moves. */
    bool is_move = opcode == 0x89 || opcode == 0x8b;
    if (code.failed || (is_narrow && !is_move && instruction.kind != INSTRUCTION_PADDING))
        instruction.kind = INSTRUCTION_UNKNOWN;
    return instruction;
}
