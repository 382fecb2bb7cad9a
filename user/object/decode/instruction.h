/* What one instruction does to the general registers, to their saved copies and to the flow of control.
 * Registers go by DWARF number. */
#pragma once

#include <elf.h>

#include "base/reader.h"

#define INSTRUCTION_MAX_BYTES 15
#define INSTRUCTION_REGISTERS 32

enum instruction_kind {
    INSTRUCTION_UNKNOWN, /* no program has it, so this is data */
    INSTRUCTION_PLAIN,
    INSTRUCTION_PADDING,
    INSTRUCTION_BRANCH, /* to `target`, or on to the next */
    INSTRUCTION_JUMP,   /* to `target` */
    INSTRUCTION_CALL,   /* to `target` */
    INSTRUCTION_INDIRECT_JUMP,
    INSTRUCTION_INDIRECT_CALL,
    INSTRUCTION_RETURN,
    INSTRUCTION_SYSTEM_CALL,
    INSTRUCTION_TRAP,
};

/* A move of a whole register to or from the memory at base + offset. */
struct transfer {
    enum {
        TRANSFER_NONE,
        TRANSFER_STORE,
        TRANSFER_LOAD
    } direction;
    uint8_t number;
    uint8_t base;
    int32_t offset;
};

/* to = from + addend */
struct sum {
    bool is_present;
    uint8_t to;
    uint8_t from;
    int32_t addend;
};

/* The sum and the transfers read the registers as they were before the instruction. What a call or a return
 * does to the stack pointer is left out. */
struct instruction {
    enum instruction_kind kind;
    size_t length;
    int64_t target;   /* from the start of the instruction */
    uint32_t written; /* a bit for each register */
    struct sum sum;
    struct transfer transfers[2];
};

struct instruction instruction_decode_x86_64(struct reader code);
struct instruction instruction_decode_arm64(struct reader code);

static inline struct instruction instruction_decode(uint16_t machine, struct reader code)
{
    return machine == EM_X86_64 ? instruction_decode_x86_64(code) : instruction_decode_arm64(code);
}

static inline bool instruction_writes(const struct instruction *instruction, unsigned number)
{
    return instruction->written >> number & 1;
}

static inline bool instruction_is_call(const struct instruction *instruction)
{
    return instruction->kind == INSTRUCTION_CALL || instruction->kind == INSTRUCTION_INDIRECT_CALL;
}

/* Whether the next instruction may run after it. */
static inline bool instruction_runs_on(const struct instruction *instruction)
{
    enum instruction_kind kind = instruction->kind;
    return kind != INSTRUCTION_UNKNOWN && kind != INSTRUCTION_JUMP && kind != INSTRUCTION_INDIRECT_JUMP &&
           kind != INSTRUCTION_RETURN && kind != INSTRUCTION_TRAP;
}
