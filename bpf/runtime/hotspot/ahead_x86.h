/* Looks ahead through x86-64 code that has no unwind rules, to see what it will pop and where it returns.
 *
 * Only pushes, pops, whole-word moves and additions of constants are carried out, since the stack pointer,
 * the caller's rbp and the return address travel by no others. Every path leaves the stack in the same shape,
 * so any will do: a conditional jump is taken only to get out of a loop. */
#pragma once

#include "bpf/runtime/hotspot/code.h"

#define RAX 0
#define RDX 1
#define R13 13

/* Makes the compiler load values again, so that the verifier sees paths meet and need not follow each. */
#define FORGET_MEMORY __asm__ volatile("" ::: "memory")

WALK_INLINE void ahead_begin(struct walk *walk, __u64 code_low, __u64 code_high)
{
    struct hotspot_ahead *ahead = &walk->hotspot.ahead;
    __u64 known = -(__u64)(walk->interrupted != 0);
    OPAQUE(known);
    for (__u32 i = 0; i < REGISTER_COUNT; i++)
        ahead->registers[i] = walk->registers.general[i] & known;
    ahead->registers[REGISTER_SP] = ahead->highest_sp = walk->sp;
    ahead->registers[REGISTER_FP] = walk->fp;
    ahead->registers[REGISTER_BASE] = walk->base;
    ahead->pc = walk->pc;
    ahead->code_low = code_low;
    ahead->code_high = code_high;
    ahead->end = AHEAD_RUNNING;
    ahead->loop_end = ahead->frame_record = ahead->written_mask = ahead->copy_start = 0;
}

/* Eight bytes of code, or 0. */
WALK_INLINE __u64 ahead_code_word(struct walk *walk, __u64 address)
{
    struct hotspot_ahead *ahead = &walk->hotspot.ahead;
    if (address - ahead->copy_start >= AHEAD_COPY_BYTES) {
        ahead->copy_start = walk_read(walk, address, ahead->copy, sizeof(ahead->copy)) ? address : 0;
        /* The code may be the last before memory that is not committed. */
        if (!ahead->copy_start)
            return jvm_word(walk, address);
    }
    __u64 offset = address - ahead->copy_start;
    OPAQUE(offset);
    __u64 word;
    __builtin_memcpy(&word, &ahead->copy[offset & (AHEAD_COPY_BYTES - 1)], sizeof(word));
    return word;
}

/* The register whose number in an instruction is these three bits and a bit of its REX prefix. */
WALK_INLINE __u64 *ahead_register(struct hotspot_ahead *ahead, __u64 bits, __u64 rex_bit)
{
    const __u64 dwarf_numbers = 0xfedcba9854673120ULL;
    __u64 number = (bits & 7) | (ahead->instruction.rex >> rex_bit & 1) << 3;
    number = dwarf_numbers >> number * 4;
    OPAQUE(number);
    return &ahead->registers[number & 15];
}

WALK_INLINE __u64 written_index(__u64 address)
{
    __u64 index = address / 8;
    OPAQUE(index);
    return index & (AHEAD_WRITTEN_WORDS - 1);
}

WALK_INLINE __u64 ahead_stack_word(struct walk *walk, __u64 address)
{
    const struct hotspot_ahead *ahead = &walk->hotspot.ahead;
    __u64 index = written_index(address);
    if (ahead->written_mask >> index & 1 && ahead->written_addresses[index] == (__u32)address)
        return ahead->written_values[index];
    return within(walk, address, LARGEST_JAVA_FRAME_BYTES) ? walk_stack_word(walk, address) : 0;
}

/* Of two words that need the same place, the one nearer the caller is kept. */
WALK_INLINE void ahead_write(struct hotspot_ahead *ahead, __u64 address, __u64 value)
{
    __u64 index = written_index(address);
    if (!address || (ahead->written_mask >> index & 1 && ahead->written_addresses[index] > (__u32)address))
        return;
    ahead->written_mask |= 1ULL << index;
    ahead->written_addresses[index] = (__u32)address;
    ahead->written_values[index] = value;
}

WALK_INLINE __u64 known_sum(__u64 value, __u64 addend)
{
    return value ? value + addend : 0;
}

WALK_INLINE void ahead_push(struct hotspot_ahead *ahead, __u64 value)
{
    ahead->registers[REGISTER_SP] = known_sum(ahead->registers[REGISTER_SP], -8ULL);
    ahead_write(ahead, ahead->registers[REGISTER_SP], value);
}

WALK_INLINE __u64 ahead_pop(struct walk *walk)
{
    __u64 *sp = &walk->hotspot.ahead.registers[REGISTER_SP], value = ahead_stack_word(walk, *sp);
    *sp = known_sum(*sp, 8);
    return value;
}

/* The signed number of 0, 1 or 4 bytes that begins so far before the next instruction. */
WALK_INLINE __u64 ahead_constant(struct walk *walk, __u64 back, __u64 bytes)
{
    __u64 word = bytes ? ahead_code_word(walk, walk->hotspot.ahead.pc - back) : 0;
    return bytes == 1 ? (__u64)(__s8)word : (__u64)(__s32)word;
}

WALK_INLINE __u64 ahead_immediate(struct walk *walk)
{
    __u64 bytes = walk->hotspot.ahead.instruction.immediate_bytes;
    return ahead_constant(walk, bytes, bytes);
}

/* The address of the memory operand, if that is rsp or rbp plus a constant; otherwise 0. */
WALK_FUNCTION(__u64, ahead_operand_address, struct walk *walk)
{
    const __u8 only_rsp = 0x24, index_and_base_rex = 3;
    if (!walk)
        return 0;
    const struct hotspot_ahead *ahead = &walk->hotspot.ahead;
    const struct x86_instruction *instruction = &ahead->instruction;
    bool is_rbp = (instruction->modrm & 7) == 5 && instruction->modrm >> 6 != 0;
    if (instruction->rex & index_and_base_rex || !(is_rbp || instruction->sib == only_rsp))
        return 0;
    __u64 bytes = instruction->displacement_bytes;
    return known_sum(is_rbp ? ahead->registers[REGISTER_FP] : ahead->registers[REGISTER_SP],
                     ahead_constant(walk, bytes, bytes));
}

WALK_INLINE void ahead_move(struct walk *walk)
{
    struct hotspot_ahead *ahead = &walk->hotspot.ahead;
    const struct x86_instruction *instruction = &ahead->instruction;
    __u64 *named = ahead_register(ahead, instruction->modrm >> 3, 2);
    __u64 kept = -(__u64)(instruction->rex / X86_REX_WIDE & 1);
    OPAQUE(kept);
    if (!x86_has_memory_operand(instruction)) {
        __u64 *other = ahead_register(ahead, instruction->modrm, 0);
        if (instruction->opcode == X86_STORE)
            *other = *named & kept;
        else
            *named = *other & kept;
        if (!ahead->frame_record && ahead->registers[REGISTER_FP] == ahead->registers[REGISTER_SP])
            ahead->frame_record = ahead->registers[REGISTER_FP];
        return;
    }
    __u64 address = ahead_operand_address(walk) & kept;
    if (instruction->opcode == X86_STORE)
        ahead_write(ahead, address, *named);
    else
        *named = instruction->opcode == X86_LEA ? address : ahead_stack_word(walk, address);
}

WALK_INLINE void ahead_calculate(struct walk *walk)
{
    struct hotspot_ahead *ahead = &walk->hotspot.ahead;
    __u32 variant = x86_variant(&ahead->instruction);
    if (x86_has_memory_operand(&ahead->instruction) || variant == X86_CMP)
        return;
    __u64 *result = ahead_register(ahead, ahead->instruction.modrm, 0);
    __u64 constant = within(walk, *result + LARGEST_JAVA_FRAME_BYTES, 2ULL * LARGEST_JAVA_FRAME_BYTES)
                         ? ahead_immediate(walk)
                         : 0;
    *result = !constant            ? 0
              : variant == X86_ADD ? *result + constant
              : variant == X86_SUB ? *result - constant
              : variant == X86_AND ? *result & constant
                                   : 0;
}

/* Whether it is add, or, adc, sbb, and, sub or xor, of a register and a register or memory. */
WALK_INLINE bool combines_operands(__u32 opcode)
{
    return opcode < 0x38 && (opcode & 5) == 1;
}

WALK_INLINE void ahead_forget_result(struct hotspot_ahead *ahead)
{
    const struct x86_instruction *instruction = &ahead->instruction;
    if (instruction->opcode & 2)
        *ahead_register(ahead, instruction->modrm >> 3, 2) = 0;
    else if (!x86_has_memory_operand(instruction))
        *ahead_register(ahead, instruction->modrm, 0) = 0;
}

WALK_INLINE void ahead_jump(struct walk *walk)
{
    struct hotspot_ahead *ahead = &walk->hotspot.ahead;
    bool is_conditional =
        ahead->instruction.opcode != X86_JMP_LONG && ahead->instruction.opcode != X86_JMP_SHORT;
    if (is_conditional && !ahead->loop_end)
        return;
    __u64 target = ahead->pc + ahead_immediate(walk);
    bool leaves = target < ahead->code_low || target >= ahead->code_high;
    if (is_conditional && (leaves || ahead->pc > ahead->loop_end || target < ahead->loop_end))
        return;
    if (target < ahead->pc && ahead->pc > ahead->loop_end)
        ahead->loop_end = ahead->pc;
    ahead->pc = leaves ? 0 : target;
    ahead->end = leaves ? AHEAD_JUMPED : AHEAD_RUNNING;
}

WALK_INLINE void ahead_indirect(struct hotspot_ahead *ahead)
{
    const struct x86_instruction *instruction = &ahead->instruction;
    __u32 variant = x86_variant(instruction);
    if (variant == X86_PUSH_MEMORY) {
        ahead_push(ahead, 0);
    } else if (variant == X86_CALL_INDIRECT) {
        ahead->registers[RAX] = 0;
    } else if (variant == X86_JMP_INDIRECT) {
        /* One through memory is by a table, and may stay in the frame. */
        ahead->end = x86_has_memory_operand(instruction) ? AHEAD_LOST : AHEAD_JUMPED;
        ahead->pc = *ahead_register(ahead, instruction->modrm, 0);
    }
}

/* Carries out the instruction if it takes a word from the stack. */
WALK_INLINE bool ahead_pops(struct walk *walk, __u32 opcode)
{
    struct hotspot_ahead *ahead = &walk->hotspot.ahead;
    bool to_register = (opcode & ~7U) == X86_POP;
    if (opcode == X86_LEAVE)
        ahead->registers[REGISTER_SP] = ahead->registers[REGISTER_FP];
    else if (!to_register && opcode != X86_RET && opcode != X86_POP_MEMORY && opcode != X86_POP_FLAGS)
        return false;
    __u64 value = ahead_pop(walk);
    if (to_register) {
        *ahead_register(ahead, opcode, 0) = value;
    } else if (opcode == X86_LEAVE) {
        ahead->registers[REGISTER_FP] = value;
    } else if (opcode == X86_RET) {
        ahead->pc = value;
        ahead->end = AHEAD_RETURNED;
    }
    return true;
}

WALK_INLINE void ahead_execute(struct walk *walk)
{
    struct hotspot_ahead *ahead = &walk->hotspot.ahead;
    __u32 opcode = ahead->instruction.opcode;
    char form = ahead->instruction.form;
    if (form == 'j' || form == 'J')
        ahead_jump(walk);
    else if (opcode == X86_STORE || opcode == X86_LOAD || opcode == X86_LEA)
        ahead_move(walk);
    else if (opcode == X86_ARITHMETIC_BYTE || opcode == X86_ARITHMETIC_WORD)
        ahead_calculate(walk);
    else if (combines_operands(opcode))
        ahead_forget_result(ahead);
    else if ((opcode & ~7U) == X86_MOV_CONSTANT)
        *ahead_register(ahead, opcode, 0) = 0;
    else if ((opcode & ~7U) == X86_PUSH)
        ahead_push(ahead, *ahead_register(ahead, opcode, 0));
    else if (opcode == X86_PUSH_BYTE || opcode == X86_PUSH_WORD || opcode == X86_PUSH_FLAGS)
        ahead_push(ahead, 0);
    else if (opcode == X86_CALL)
        ahead->registers[RAX] = 0;
    else if (opcode == X86_GROUP_INDIRECT)
        ahead_indirect(ahead);
    else if (!ahead_pops(walk, opcode) && form == 'x')
        ahead->end = AHEAD_LOST;
}

/* Decodes the instruction at ahead.pc, and moves that to the next; 0 if it cannot. */
WALK_FUNCTION(int, ahead_decode, struct walk *walk)
{
    if (!walk)
        return 0;
    struct hotspot_ahead *ahead = &walk->hotspot.ahead;
    __u64 code = ahead->pc < ahead->code_high ? ahead_code_word(walk, ahead->pc) : 0;
    ahead->instruction = (struct x86_instruction){0};
    x86_decode_prefixes(code, &ahead->instruction);
    FORGET_MEMORY;
    x86_decode_escape(code, &ahead->instruction);
    FORGET_MEMORY;
    x86_decode_modrm(code, &ahead->instruction);
    FORGET_MEMORY;
    bool is_known = x86_decode_length(&ahead->instruction);
    ahead->pc += ahead->instruction.length;
    return is_known && code;
}

/* Goes one instruction further; nonzero if there is another to go. */
WALK_FUNCTION(int, ahead_step, struct walk *walk)
{
    if (!walk || walk->hotspot.ahead.end != AHEAD_RUNNING)
        return 0;
    struct hotspot_ahead *ahead = &walk->hotspot.ahead;
    if (ahead_decode(walk))
        ahead_execute(walk);
    else
        ahead->end = AHEAD_LOST;
    FORGET_MEMORY;
    if (ahead->registers[REGISTER_SP] - ahead->highest_sp < LARGEST_JAVA_FRAME_BYTES)
        ahead->highest_sp = ahead->registers[REGISTER_SP];
    return ahead->end == AHEAD_RUNNING;
}

WALK_INLINE void ahead_run(struct walk *walk, __u32 instructions)
{
    for (__u32 i = 0; i < instructions && ahead_step(walk); i++)
        continue;
}
