/* How to leave a native frame. A file's table is rows sorted by offset; each holds until the next one. */
#pragma once

#include <linux/types.h>

enum unwind_kind {
    /* Nothing is known of this code: try the frame pointer. */
    UNWIND_NONE,
    /* CFA = cfa_register + cfa_offset. */
    UNWIND_REGISTER,
    /* CFA = *(cfa_register + cfa_offset) + addend. */
    UNWIND_DEREFERENCE,
    /* An x86-64 PLT: CFA = sp + cfa_offset, and 8 more when (pc & 15) >= addend. */
    UNWIND_PLT,
    /* The kernel's signal frame lies at sp, and holds the interrupted registers. */
    UNWIND_SIGNAL,
    /* A thread's first frame. */
    UNWIND_OUTERMOST,
    /* Described, but in a way that these rules cannot say: the walk ends incomplete rather than guess. */
    UNWIND_UNSUPPORTED,
};

enum unwind_flag {
    /* fp_offset counts from the frame pointer's own value, not from the CFA (a realigned x86-64 stack). */
    UNWIND_FP_FROM_FP = 1,
    /* The return address is still in the register whose DWARF number is ra_offset (arm64's link register,
     * or x86-64's vfork). */
    UNWIND_RA_IN_REGISTER = 2,
    /* Both sides of x86-64's clone return here. In the new thread, where rax is 0, it is the first frame. */
    UNWIND_AFTER_CLONE = 4,
    /* The function has left a goroutine's stack for the thread's, and the rule applies to the former. */
    UNWIND_ON_GOROUTINE = 8,
};

/* Registers go by DWARF number. All are known in an interrupted frame; in its callers only the stack pointer,
 * the frame pointer and the base register: rbx on x86-64, on which ld.so's resolver rests, and x19 on arm64.
 */
struct unwind_rule {
    __s32 cfa_offset;
    __s32 ra_offset;   /* the return address is saved at CFA + ra_offset */
    __s32 fp_offset;   /* likewise the caller's frame pointer; 0 when this frame has not changed it */
    __s32 base_offset; /* likewise the caller's base register */
    __s32 addend;
    __u8 kind; /* enum unwind_kind */
    __u8 cfa_register;
    __u16 flags; /* enum unwind_flag */
};

struct unwind_row {
    __u32 file_offset; /* of the first instruction that the rule covers */
    __u32 rule;        /* an index into the table's rules */
};
