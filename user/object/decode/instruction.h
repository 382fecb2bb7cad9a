/* What one instruction does to the general registers, to their saved copies and to the flow of control.
 * Registers go by DWARF number. */
#pragma once

#include "base/reader.h"
#include "object/decode/registers.h"

#ifdef __aarch64__
#define HOST_MACHINE EM_AARCH64
#else
#define HOST_MACHINE EM_X86_64
#endif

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

/* Where an indirect jump finds its target. */
struct jump_source {
    enum {
        JUMP_FROM_ELSEWHERE,
        JUMP_FROM_REGISTER,
        JUMP_FROM_TABLE, /* indexed memory, or the compiler has marked it as a switch's by `notrack` */
        JUMP_TO_CALLER,  /* arm64's `ret` through another register than the link register */
    } kind;
    uint8_t number; /* of the register */
};

/* The sum and the transfers read the registers as they were before the instruction. What a call or a return
 * does to the stack pointer is left out. */
struct instruction {
    enum instruction_kind kind;
    size_t length;
    int64_t target;     /* from the start of the instruction */
    bool discards_load; /* `test [memory], eax` or `ldr wzr, [xN]`: a read that is there to fault */

    bool is_privileged;  /* of unknown kind, yet valid: a kernel or a driver may have it */
    bool refuses_uprobe; /* the kernel declines it, and says nothing if the file is mapped only later */
    bool adds_registers; /* what it writes is the sum of two whole registers */
    uint32_t written;    /* a bit for each register */
    struct sum sum;
    struct transfer transfers[2];
    struct jump_source jump_source;
};

struct instruction instruction_decode_x86_64(struct reader code);
struct instruction instruction_skim_x86_64(struct reader code);
struct instruction instruction_decode_arm64(struct reader code);

static inline struct instruction instruction_decode(uint16_t machine, struct reader code)
{
    return machine == EM_X86_64 ? instruction_decode_x86_64(code) : instruction_decode_arm64(code);
}

/* Quicker, for following the flow of control: only the first four fields are sure to be filled. */
static inline struct instruction instruction_skim(uint16_t machine, struct reader code)
{
    return machine == EM_X86_64 ? instruction_skim_x86_64(code) : instruction_decode_arm64(code);
}

static inline bool instruction_writes(const struct instruction *instruction, unsigned number)
{
    return instruction->written >> number & 1;
}

static inline bool instruction_is_call(const struct instruction *instruction)
{
    return instruction->kind == INSTRUCTION_CALL || instruction->kind == INSTRUCTION_INDIRECT_CALL;
}

/* Whether it may jump to `target`. */
static inline bool instruction_jumps(const struct instruction *instruction)
{
    return instruction->kind == INSTRUCTION_JUMP || instruction->kind == INSTRUCTION_BRANCH;
}

/* Whether a uprobe on it costs one trap, and not two: the kernel does its work, rather than step through it.
 */
static inline bool instruction_is_emulated(uint16_t machine, const struct instruction *instruction,
                                           const uint8_t code[INSTRUCTION_MAX_BYTES])
{
    bool is_push = (code[code[0] == 0x41] & 0xf8) == 0x50;
    return instruction_jumps(instruction) ||
           (machine == EM_X86_64 ? is_push : instruction->kind == INSTRUCTION_RETURN);
}

/* Whether the next instruction may run after it. */
static inline bool instruction_runs_on(const struct instruction *instruction)
{
    enum instruction_kind kind = instruction->kind;
    return kind != INSTRUCTION_UNKNOWN && kind != INSTRUCTION_JUMP && kind != INSTRUCTION_INDIRECT_JUMP &&
           kind != INSTRUCTION_RETURN && kind != INSTRUCTION_TRAP;
}
