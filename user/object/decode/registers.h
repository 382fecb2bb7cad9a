/* The general registers' DWARF numbers. */
#pragma once

#include <elf.h>
#include <stdint.h>

enum {
    X86_64_RDX = 1,
    X86_64_RBX = 3,
    X86_64_RBP = 6,
    X86_64_RSP = 7,
    X86_64_RIP = 16,
    ARM64_X2 = 2,
    ARM64_X19 = 19,
    ARM64_FP = 29,
    ARM64_LR = 30,
    ARM64_SP = 31,
};

static inline unsigned stack_pointer_of(uint16_t machine)
{
    return machine == EM_X86_64 ? X86_64_RSP : ARM64_SP;
}

static inline unsigned frame_pointer_of(uint16_t machine)
{
    return machine == EM_X86_64 ? X86_64_RBP : ARM64_FP;
}
