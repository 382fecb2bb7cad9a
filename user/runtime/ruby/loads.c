#include "runtime/ruby/loads.h"

#include "object/decode/instruction.h"

/* What one instruction does with an address. */
struct access {
    enum {
        ACCESS_NONE,
        ACCESS_ADDS,
        ACCESS_LOADS,
        ACCESS_OTHER,
    } kind;
    bool is_absolute;
    uint64_t offset;
};

/* lea, mov and movzx from memory. `end` is the address after the instruction. */
static struct access decode_x86_64(struct reader code, uint64_t end)
{
    unsigned opcode = reader_u8(&code);
    if (opcode >> 4 == 4)
        opcode = reader_u8(&code);
    if (opcode == 0x0f)
        opcode = 0x0f00 | reader_u8(&code);
    unsigned operands = reader_u8(&code), mode = operands >> 6, base = operands & 7;
    bool loads = opcode == 0x8a || opcode == 0x8b || opcode == 0x0fb6 || opcode == 0x0fb7;
    if ((!loads && opcode != 0x8d) || mode == 3)
        return (struct access){ACCESS_NONE, false, 0};
    bool is_absolute = mode == 0 && base == 5;
    int64_t offset = mode == 1 ? (int8_t)reader_u8(&code) : 0;
    if (mode == 2 || is_absolute)
        offset = (int32_t)reader_le(&code, 4);
    return (struct access){base == 4 ? ACCESS_OTHER
                           : loads   ? ACCESS_LOADS
                                     : ACCESS_ADDS,
                           is_absolute, (uint64_t)offset + (is_absolute ? end : 0)};
}

/* adrp, add, and ldr of each width. */
static struct access decode_arm64(struct reader code, uint64_t address)
{
    uint32_t word = (uint32_t)reader_le(&code, 4);
    uint64_t immediate = word >> 10 & 0xfff;
    if ((word & 0x9f000000) == 0x90000000) {
        uint64_t pages = (word >> 5 & 0x7ffff) << 2 | (word >> 29 & 3), sign = 1 << 20;
        return (struct access){ACCESS_ADDS, true, (address & ~0xfffULL) + (((pages ^ sign) - sign) << 12)};
    }
    if ((word >> 5 & 31) == 31)
        return (struct access){ACCESS_NONE, false, 0};
    if ((word & 0xffc00000) == 0x91000000)
        return (struct access){ACCESS_ADDS, false, immediate};
    if ((word & 0x3fc00000) == 0x39400000)
        return (struct access){ACCESS_LOADS, false, immediate << (word >> 30)};
    return (struct access){ACCESS_NONE, false, 0};
}

struct load_chain load_chain_decode(uint16_t machine, struct reader code, uint64_t address)
{
    struct load_chain chain = {0};
    bool has_variable = false;
    for (uint64_t pending = 0; reader_left(&code);) {
        struct instruction instruction = instruction_skim(machine, code);
        if (instruction.kind == INSTRUCTION_RETURN)
            return chain;
        struct reader bytes = reader_slice(&code, instruction.length);
        struct access access = machine == EM_X86_64 ? decode_x86_64(bytes, address + code.position)
                                                    : decode_arm64(bytes, address + code.position - 4);
        if (!instruction_runs_on(&instruction) || instruction_is_call(&instruction))
            break;
        if (access.kind == ACCESS_NONE)
            continue;
        if (access.kind == ACCESS_OTHER || access.is_absolute == has_variable ||
            chain.count == MOST_CHAINED_LOADS)
            break;
        has_variable = true;
        pending += access.offset;
        if (access.kind == ACCESS_LOADS) {
            chain.offsets[chain.count++] = pending;
            pending = 0;
        }
    }
    return (struct load_chain){0};
}
