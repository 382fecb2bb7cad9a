#include <Zydis/Zydis.h>

#include "object/decode/instruction.h"

#define NOT_GENERAL (-1)
/* rax, rcx and r11 */
#define WRITTEN_BY_SYSTEM_CALL 0x805
#define TEST_OPCODE 0x85
#define MODRM_REGISTER 3

/* Of a 64-bit general register. */
static int dwarf_number(ZydisRegister name)
{
    static const uint8_t numbers[] = {0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15};
    return name >= ZYDIS_REGISTER_RAX && name <= ZYDIS_REGISTER_R15 ? numbers[name - ZYDIS_REGISTER_RAX]
                                                                    : NOT_GENERAL;
}

static int whole_register(const ZydisDecodedOperand *operand)
{
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? dwarf_number(operand->reg.value) : NOT_GENERAL;
}

/* Of a memory operand that is one register plus a constant. */
static int base_register(const ZydisDecodedOperand *operand)
{
    bool is_plain = operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.index == ZYDIS_REGISTER_NONE &&
                    operand->mem.segment != ZYDIS_REGISTER_FS && operand->mem.segment != ZYDIS_REGISTER_GS;
    return is_plain ? dwarf_number(operand->mem.base) : NOT_GENERAL;
}

static struct sum sum_of(int to, int from, int64_t addend)
{
    if (to == NOT_GENERAL || from == NOT_GENERAL || addend < INT32_MIN || addend > INT32_MAX)
        return (struct sum){0};
    return (struct sum){true, (uint8_t)to, (uint8_t)from, (int32_t)addend};
}

static struct transfer transfer_of(bool is_load, int number, int base, int64_t offset)
{
    if (number == NOT_GENERAL || base == NOT_GENERAL)
        return (struct transfer){0};
    return (struct transfer){is_load ? TRANSFER_LOAD : TRANSFER_STORE, (uint8_t)number, (uint8_t)base,
                             (int32_t)offset};
}

static void describe_move(struct instruction *instruction, const ZydisDecodedOperand *to,
                          const ZydisDecodedOperand *from)
{
    bool is_load = from->type == ZYDIS_OPERAND_TYPE_MEMORY;
    const ZydisDecodedOperand *memory = is_load ? from : to;
    if (memory->type == ZYDIS_OPERAND_TYPE_MEMORY)
        instruction->transfers[0] = transfer_of(is_load, whole_register(is_load ? to : from),
                                                base_register(memory), memory->mem.disp.value);
    else
        instruction->sum = sum_of(whole_register(to), whole_register(from), 0);
}

static void describe_data(struct instruction *instruction, const ZydisDecodedInstruction *decoded,
                          const ZydisDecodedOperand *operands)
{
    int first = decoded->operand_count_visible ? whole_register(&operands[0]) : NOT_GENERAL;
    int bytes = decoded->operand_width / 8;
    switch (decoded->mnemonic) {
    case ZYDIS_MNEMONIC_PUSH:
    case ZYDIS_MNEMONIC_PUSHFQ:
        instruction->sum = sum_of(X86_64_RSP, X86_64_RSP, -bytes);
        instruction->transfers[0] = transfer_of(false, first, X86_64_RSP, -bytes);
        break;
    case ZYDIS_MNEMONIC_POP:
    case ZYDIS_MNEMONIC_POPFQ:
        instruction->sum = sum_of(first == X86_64_RSP ? NOT_GENERAL : X86_64_RSP, X86_64_RSP, bytes);
        instruction->transfers[0] = transfer_of(true, first, X86_64_RSP, 0);
        break;
    case ZYDIS_MNEMONIC_LEAVE:
        instruction->sum = sum_of(X86_64_RSP, X86_64_RBP, 8);
        instruction->transfers[0] = transfer_of(true, X86_64_RBP, X86_64_RBP, 0);
        break;
    case ZYDIS_MNEMONIC_MOV:
        describe_move(instruction, &operands[0], &operands[1]);
        break;
    case ZYDIS_MNEMONIC_LEA:
        instruction->sum = sum_of(first, base_register(&operands[1]), operands[1].mem.disp.value);
        break;
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
        if (operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
            instruction->sum = sum_of(
                first, first, operands[1].imm.value.s * (decoded->mnemonic == ZYDIS_MNEMONIC_ADD ? 1 : -1));
        else if (decoded->mnemonic == ZYDIS_MNEMONIC_ADD)
            instruction->adds_registers = first != NOT_GENERAL && whole_register(&operands[1]) != NOT_GENERAL;
        break;
    default:
        break;
    }
}

static enum instruction_kind kind_of(const ZydisDecodedInstruction *decoded)
{
    bool is_direct = decoded->raw.imm[0].is_relative;
    if (decoded->mnemonic == ZYDIS_MNEMONIC_HLT || decoded->mnemonic == ZYDIS_MNEMONIC_UD2 ||
        decoded->mnemonic == ZYDIS_MNEMONIC_UD1 || decoded->mnemonic == ZYDIS_MNEMONIC_INT3)
        return INSTRUCTION_TRAP;
    if (decoded->attributes & ZYDIS_ATTRIB_IS_PRIVILEGED ||
        decoded->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR)
        return INSTRUCTION_UNKNOWN;
    switch (decoded->meta.category) {
    case ZYDIS_CATEGORY_IO:
    case ZYDIS_CATEGORY_IOSTRINGOP:
        return INSTRUCTION_UNKNOWN;
    case ZYDIS_CATEGORY_NOP:
    case ZYDIS_CATEGORY_WIDENOP:
        return INSTRUCTION_PADDING;
    case ZYDIS_CATEGORY_COND_BR:
        return is_direct ? INSTRUCTION_BRANCH : INSTRUCTION_PLAIN;
    case ZYDIS_CATEGORY_UNCOND_BR:
        if (decoded->mnemonic == ZYDIS_MNEMONIC_XABORT)
            return INSTRUCTION_PLAIN;
        return is_direct ? INSTRUCTION_JUMP : INSTRUCTION_INDIRECT_JUMP;
    case ZYDIS_CATEGORY_CALL:
        return is_direct ? INSTRUCTION_CALL : INSTRUCTION_INDIRECT_CALL;
    case ZYDIS_CATEGORY_RET:
        return decoded->mnemonic == ZYDIS_MNEMONIC_RET ? INSTRUCTION_RETURN : INSTRUCTION_UNKNOWN;
    case ZYDIS_CATEGORY_SYSCALL:
        return INSTRUCTION_SYSTEM_CALL;
    default:
        return INSTRUCTION_PLAIN;
    }
}

static uint32_t written_registers(const ZydisDecodedInstruction *decoded, const ZydisDecodedOperand *operands)
{
    uint32_t written = 0;
    for (size_t i = 0; i < decoded->operand_count; i++) {
        if (operands[i].type != ZYDIS_OPERAND_TYPE_REGISTER ||
            !(operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
            continue;
        int number =
            dwarf_number(ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operands[i].reg.value));
        if (number != NOT_GENERAL)
            written |= 1U << number;
    }
    return written;
}

static struct jump_source jump_source_of(const ZydisDecodedInstruction *jump,
                                         const ZydisDecodedOperand *source)
{
    bool is_indexed = source->type == ZYDIS_OPERAND_TYPE_MEMORY && source->mem.index != ZYDIS_REGISTER_NONE;
    if (is_indexed || jump->attributes & ZYDIS_ATTRIB_HAS_NOTRACK)
        return (struct jump_source){.kind = JUMP_FROM_TABLE};
    int number = whole_register(source);
    return number == NOT_GENERAL ? (struct jump_source){0}
                                 : (struct jump_source){JUMP_FROM_REGISTER, (uint8_t)number};
}

static bool refuses_uprobe(const ZydisDecodedInstruction *decoded)
{
    const ZydisInstructionAttributes prefixes = ZYDIS_ATTRIB_HAS_LOCK | ZYDIS_ATTRIB_HAS_NOTRACK;
    return decoded->encoding > ZYDIS_INSTRUCTION_ENCODING_VEX ||
           decoded->encoding == ZYDIS_INSTRUCTION_ENCODING_XOP || decoded->attributes & prefixes ||
           decoded->mnemonic == ZYDIS_MNEMONIC_INT3 || decoded->mnemonic == ZYDIS_MNEMONIC_HLT;
}

/* All that can be told without the operands. */
static struct instruction describe_control(const ZydisDecodedInstruction *decoded)
{
    return (struct instruction){
        .kind = kind_of(decoded),
        .length = decoded->length,
        .target = decoded->raw.imm[0].is_relative ? decoded->length + decoded->raw.imm[0].value.s : 0,
        .discards_load = decoded->mnemonic == ZYDIS_MNEMONIC_TEST && decoded->opcode == TEST_OPCODE &&
                         decoded->raw.modrm.mod != MODRM_REGISTER && decoded->raw.modrm.reg == 0,
    };
}

struct instruction instruction_skim_x86_64(struct reader code)
{
    ZydisDecoder decoder;
    ZydisDecodedInstruction decoded;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (reader_left(&code) == 0 ||
        !ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, code.data + code.position,
                                                    reader_left(&code), &decoded)))
        return (struct instruction){.kind = INSTRUCTION_UNKNOWN, .length = 1};
    return describe_control(&decoded);
}

struct instruction instruction_decode_x86_64(struct reader code)
{
    ZydisDecoder decoder;
    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (reader_left(&code) == 0 ||
        !ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code.data + code.position, reader_left(&code),
                                             &decoded, operands)))
        return (struct instruction){.kind = INSTRUCTION_UNKNOWN, .length = 1};

    struct instruction instruction = describe_control(&decoded);
    instruction.is_privileged = instruction.kind == INSTRUCTION_UNKNOWN;
    instruction.refuses_uprobe = refuses_uprobe(&decoded);
    if (instruction.kind == INSTRUCTION_INDIRECT_JUMP)
        instruction.jump_source = jump_source_of(&decoded, &operands[0]);
    if (instruction.kind == INSTRUCTION_SYSTEM_CALL)
        instruction.written = WRITTEN_BY_SYSTEM_CALL;
    if (instruction.kind == INSTRUCTION_PLAIN || instruction.kind == INSTRUCTION_BRANCH) {
        instruction.written = written_registers(&decoded, operands);
        describe_data(&instruction, &decoded, operands);
    }
    return instruction;
}
