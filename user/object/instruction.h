/* What one instruction does to the stack and to the flow of control. Only the plain instructions of start-up
 * code and of HotSpot's copying loops are known; any other, and any that moves the stack pointer in another
 * way, is INSTRUCTION_UNKNOWN. */
#pragma once

#include <elf.h>

#include "base/reader.h"

enum instruction_kind {
    INSTRUCTION_UNKNOWN,
    INSTRUCTION_PLAIN,
    INSTRUCTION_PADDING,
    INSTRUCTION_BRANCH, /* to `target`, or on to the next */
    INSTRUCTION_JUMP,   /* to `target` */
    INSTRUCTION_LEAVE,  /* a return, or a jump through a pointer */
    INSTRUCTION_TRAP,
};

/* A move of a register between itself and the stack. */
struct stack_transfer {
    enum {
        TRANSFER_NONE,
        TRANSFER_SAVE,
        TRANSFER_RESTORE
    } direction;
    int32_t offset; /* of a save, from the stack pointer after the instruction */
};

struct instruction {
    enum instruction_kind kind;
    size_t length;
    int64_t target;       /* from the start of the instruction */
    int32_t stack_growth; /* in bytes */
    struct stack_transfer frame_pointer;
    struct stack_transfer link_register;
};

struct instruction instruction_decode_x86_64(struct reader code);
struct instruction instruction_decode_arm64(struct reader code);

static inline struct instruction instruction_decode(uint16_t machine, struct reader code)
{
    return machine == EM_X86_64 ? instruction_decode_x86_64(code) : instruction_decode_arm64(code);
}
