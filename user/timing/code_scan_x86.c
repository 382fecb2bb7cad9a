#include "timing/code_scan.h"

#if defined(__x86_64__)
#include <Zydis/Zydis.h>

/* The kernel declines these, and says nothing if the file is mapped only later. */
static bool is_unprobeable(const ZydisDecodedInstruction *instruction)
{
    const ZydisInstructionAttributes prefixes = ZYDIS_ATTRIB_HAS_LOCK | ZYDIS_ATTRIB_HAS_NOTRACK;
    return instruction->encoding > ZYDIS_INSTRUCTION_ENCODING_VEX ||
           instruction->encoding == ZYDIS_INSTRUCTION_ENCODING_XOP || instruction->attributes & prefixes ||
           instruction->mnemonic == ZYDIS_MNEMONIC_INT3 || instruction->mnemonic == ZYDIS_MNEMONIC_HLT;
}

/* A switch adds a table's entry to a base and jumps there, or jumps through an indexed table. */
static bool is_switch(const ZydisDecodedInstruction *jump, const ZydisDecodedOperand *target, bool after_add)
{
    if (jump->attributes & ZYDIS_ATTRIB_HAS_NOTRACK)
        return true;
    return target->type == ZYDIS_OPERAND_TYPE_REGISTER ? after_add : target->mem.index != ZYDIS_REGISTER_NONE;
}

static bool decode(const uint8_t *code, size_t size, uint64_t file_offset, struct code_scan *scan,
                   bool *starts)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    ZydisRegister last_sum = ZYDIS_REGISTER_NONE;
    for (size_t at = 0; at < size; at += instruction.length) {
        if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code + at, size - at, &instruction, operands)))
            return false;
        starts[at] = true;
        scan->entry_unprobeable |= at == 0 && is_unprobeable(&instruction);
        uint64_t here = file_offset + at;
        bool is_jump = instruction.meta.category == ZYDIS_CATEGORY_COND_BR ||
                       instruction.meta.category == ZYDIS_CATEGORY_UNCOND_BR;
        bool to_register = instruction.operand_count && operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER;
        if (instruction.mnemonic == ZYDIS_MNEMONIC_RET) {
            g_array_append_val(scan->returns, here);
        } else if (is_jump && instruction.raw.imm[0].is_relative) {
            uint64_t target = here + instruction.length + (uint64_t)instruction.raw.imm[0].value.s;
            g_array_append_val(scan->jumps, target);
        } else if (instruction.mnemonic == ZYDIS_MNEMONIC_JMP) {
            bool after_add = to_register && operands[0].reg.value == last_sum;
            scan->jumps_indirectly |= !is_switch(&instruction, &operands[0], after_add);
        } else if (instruction.mnemonic == ZYDIS_MNEMONIC_ADD && to_register &&
                   operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER) {
            last_sum = operands[0].reg.value;
        }
        if (is_jump || instruction.mnemonic == ZYDIS_MNEMONIC_RET ||
            instruction.mnemonic == ZYDIS_MNEMONIC_CALL)
            last_sum = ZYDIS_REGISTER_NONE;
    }
    return true;
}

bool code_scan_function(const uint8_t *code, size_t size, uint64_t file_offset, struct code_scan *scan)
{
    guint returns_before = scan->returns->len, jumps_before = scan->jumps->len;
    g_autofree bool *starts = g_new0(bool, size + 1);
    bool sound = decode(code, size, file_offset, scan, starts);
    for (guint i = jumps_before; sound && i < scan->jumps->len; i++) {
        uint64_t at = g_array_index(scan->jumps, uint64_t, i) - file_offset;
        sound = at >= size || starts[at];
    }
    if (!sound) {
        g_array_set_size(scan->returns, returns_before);
        g_array_set_size(scan->jumps, jumps_before);
    }
    return sound;
}
#endif
