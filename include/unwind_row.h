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
    /* CFA = *(cfa_register + cfa_offset + 8 * index_register) + addend. */
    UNWIND_INDEXED,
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
    /* fp_offset counts from the stack pointer. */
    UNWIND_FP_FROM_SP = 8,
    /* The caller's frame pointer is in the register whose number is fp_offset. */
    UNWIND_FP_IN_REGISTER = 16,
    /* The saved_words count from saved_base, not from the CFA. */
    UNWIND_SAVED_FROM_BASE = 32,
    /* The rule rests on registers that a call may overwrite, but no function that is called here does. */
    UNWIND_CALLS_SPARE_REGISTERS = 64,
    /* Go's code preserves no register but the one that holds the goroutine. */
    UNWIND_GO = 128,
    /* With these three the function has left the stack that holds its frame, and the rule applies there. It
     * is Go's systemstack, which runs Go code on the thread's stack; */
    UNWIND_GO_SYSTEM_STACK = 256,
    /* asmcgocall, which runs C there and keeps the goroutine at sp + addend; */
    UNWIND_GO_CALLS_C = 512,
    /* or cgocallback, by which C runs Go code on a goroutine's stack. */
    UNWIND_GO_CALLED_BY_C = 1024,
    /* Go's copystack. While it runs, morestack is at work for the thread's present goroutine; */
    UNWIND_GO_COPIES_STACK = 2048,
    /* and this is morestack, which at other times is a first frame. */
    UNWIND_GO_GROWS_STACK = 4096,
    /* An interpreter's evaluation loop, which gives way to the frames that it runs; */
    UNWIND_INTERPRETER_LOOP = 8192,
    /* and a function of its that only passes a call on, and is left out where that call reached the loop. */
    UNWIND_PASSES_CALL = 16384,
    /* A function that the loop calls to do its work, and which is always left out. */
    UNWIND_WITHIN_LOOP = 32768,
    /* With that: by this one C calls the interpreter's built-in functions too, and gives them frames. */
    UNWIND_CALLS_BUILTINS = 1 << 26,
    /* An engine's built-ins, which have no rules and are left by its walker. */
    UNWIND_ENGINE_CODE = 1 << 20,
    /* In a Go program that can have pprof labels, these two bits say where a goroutine keeps them; */
    UNWIND_GO_LABELS_PLACE = 3 << 21,
    /* this that they are no map; and this that a thread's record is as short as from Go 1.25 on. */
    UNWIND_GO_LABELS_ARE_SLICE = 1 << 23,
    UNWIND_GO_IS_SHORTENED = 1 << 24,
    /* No call enters this function of Go's: a signal handler makes the interrupted code seem to call it. */
    UNWIND_GO_INJECTED = 1 << 27,
};

/* With any of an interpreter's three, the flags have the enum interpreter from this bit on. */
#define UNWIND_INTERPRETER_SHIFT 28

#define UNWIND_GO_SWITCHES (UNWIND_GO_SYSTEM_STACK | UNWIND_GO_CALLS_C | UNWIND_GO_CALLED_BY_C)

#define UNWIND_GO_LABEL_FORM (UNWIND_GO_LABELS_PLACE | UNWIND_GO_LABELS_ARE_SLICE | UNWIND_GO_IS_SHORTENED)

/* The offset is 344, 352 or 360. */
static inline __u32 unwind_go_labels_at(__u32 offset)
{
    return (offset - 336) / 8 << __builtin_ctz(UNWIND_GO_LABELS_PLACE);
}

static inline __u64 unwind_go_labels_offset(__u64 flags)
{
    return 336 + 8 * ((flags & UNWIND_GO_LABELS_PLACE) >> __builtin_ctz(UNWIND_GO_LABELS_PLACE));
}

/* The registers that a function must preserve, besides the stack and frame pointers: rbx and r12 to r15, or
 * x19 to x28. A register's place in that list is its index. */
#define UNWIND_PRESERVED_REGISTERS 10
#define UNWIND_NOT_PRESERVED UNWIND_PRESERVED_REGISTERS

static inline __u64 unwind_preserved_index_x86_64(__u64 number)
{
    return number == 3 ? 0 : number - 12 < 4 ? number - 11 : UNWIND_NOT_PRESERVED;
}

static inline __u64 unwind_preserved_index_arm64(__u64 number)
{
    return number - 19 < UNWIND_PRESERVED_REGISTERS ? number - 19 : UNWIND_NOT_PRESERVED;
}

/* In place of a register's number: one whose value is never known. */
#define UNWIND_NO_REGISTER 255

/* Registers go by DWARF number. All are known in an interrupted frame; in its callers only the stack pointer,
 * the frame pointer and the preserved registers. Rules are compared as bytes, so there is no padding. */
struct unwind_rule {
    __s32 cfa_offset;
    __s32 ra_offset; /* the return address is saved at CFA + ra_offset */
    __s32 fp_offset; /* likewise the caller's frame pointer; 0 when this frame has not changed it */
    __s32 addend;
    __u8 kind; /* enum unwind_kind */
    __u8 cfa_register;
    __u8 index_register;
    __u8 saved_base;
    __u32 flags; /* enum unwind_flag */
    /* A bit for each preserved register: the caller's value is at CFA + 8 * saved_words[index], or nowhere.
     */
    __u16 saved;
    __u16 lost;
    __s16 saved_words[UNWIND_PRESERVED_REGISTERS];
};

struct unwind_row {
    __u32 file_offset; /* of the first instruction that the rule covers */
    __u32 rule;        /* an index into the table's rules */
};
