/* What a probe that an event source has placed is attached with. */
#pragma once

#include <linux/types.h>

/* The sections of such probes' programs. See bpf/record/placed.h. */
#define PLACED_SECTION "uprobe/placed"
#define PAIRED_SECTION "uprobe/paired"

/* What a hit costs depends mostly on what the kernel must do to carry on. */
enum trap_kind {
    TRAP_EMULATED, /* it does the displaced instruction's work itself */
    TRAP_STEPPED,  /* it runs a copy of the instruction, and traps again */
    TRAP_RETURN,
    TRAP_KINDS,
};

union probe_cookie {
    struct {
        __u32 pid;
        __u16 value; /* the source's own */
        __u16 trap;  /* enum trap_kind */
    };
    __u64 word;
};
