/* assembly MODE MILLISECONDS: spends its time under hand-written functions that align their stack, and keep
 * the way back in an unusual place. */
#include "capture/truth.h"

typedef void callee(void);
void in_preserved_register(callee *), in_scratch_register(void), in_overwritten_register(void);
void with_no_description(callee *);

#define BEGIN(name) ".p2align 4\n.type " #name ", %function\n" #name ":\n"
#define END(name) ".size " #name ", . - " #name "\n"

/* clang-format off */
#ifdef __x86_64__
#define COUNT_DOWN "mov $200000, %ecx\n 1: dec %ecx\n jnz 1b\n"
__asm__(".text\n"
    BEGIN(in_preserved_register) ".cfi_startproc\n"
    "push %r13\n .cfi_def_cfa_offset 16\n .cfi_offset r13, -16\n"
    "mov %rsp, %r13\n .cfi_def_cfa_register r13\n"
    "and $-64, %rsp\n call *%rdi\n"
    "mov %r13, %rsp\n .cfi_def_cfa_register rsp\n"
    "pop %r13\n .cfi_def_cfa_offset 8\n ret\n"
    ".cfi_endproc\n" END(in_preserved_register)

    BEGIN(careful_helper) ".cfi_startproc\n" COUNT_DOWN "ret\n .cfi_endproc\n" END(careful_helper)

    BEGIN(in_scratch_register) ".cfi_startproc\n"
    "mov %rsp, %rax\n .cfi_def_cfa_register rax\n"
    "and $-64, %rsp\n call careful_helper\n"
    "mov %rax, %rsp\n .cfi_def_cfa_register rsp\n ret\n"
    ".cfi_endproc\n" END(in_scratch_register)

    /* Meanwhile rax points at a return address, but not at the one that the caller's rule means. */
    BEGIN(borrowing_helper) ".cfi_startproc\n"
    "mov %rax, %rdx\n mov %rsi, %rax\n" COUNT_DOWN "mov %rdx, %rax\n ret\n"
    ".cfi_endproc\n" END(borrowing_helper)

    BEGIN(borrowed_from) ".cfi_startproc\n"
    "mov %rsp, %rax\n .cfi_def_cfa_register rax\n"
    "and $-64, %rsp\n call borrowing_helper\n"
    "mov %rax, %rsp\n .cfi_def_cfa_register rsp\n ret\n"
    ".cfi_endproc\n" END(borrowed_from)

    BEGIN(in_overwritten_register) ".cfi_startproc\n"
    "mov %rsp, %rsi\n call borrowed_from\n ret\n"
    ".cfi_endproc\n" END(in_overwritten_register)

    BEGIN(with_no_description)
    "push %rbp\n push %r13\n mov %rsp, %rax\n and $-64, %rsp\n sub $64, %rsp\n mov %rax, 8(%rsp)\n"
    "xor %ebp, %ebp\n xor %r13d, %r13d\n call *%rdi\n"
    "mov 8(%rsp), %rsp\n pop %r13\n pop %rbp\n ret\n" END(with_no_description));
#define OVERWRITE_PRESERVED() __asm__ volatile("xor %%r13d, %%r13d" : : : "r13")
#else
#define COUNT_DOWN "mov x2, #0x30000\n 1: subs x2, x2, #1\n b.ne 1b\n"
#define ALIGN_STACK "mov x3, sp\n and sp, x3, #-64\n"
__asm__(".text\n"
    BEGIN(in_preserved_register) ".cfi_startproc\n"
    "stp x23, x30, [sp, #-16]!\n .cfi_def_cfa_offset 16\n .cfi_offset x23, -16\n .cfi_offset x30, -8\n"
    "mov x23, sp\n .cfi_def_cfa_register x23\n"
    ALIGN_STACK "blr x0\n"
    "mov sp, x23\n .cfi_def_cfa_register sp\n"
    "ldp x23, x30, [sp], #16\n .cfi_def_cfa_offset 0\n .cfi_restore x23\n .cfi_restore x30\n ret\n"
    ".cfi_endproc\n" END(in_preserved_register)

    BEGIN(careful_helper) ".cfi_startproc\n" COUNT_DOWN "ret\n .cfi_endproc\n" END(careful_helper)

    BEGIN(in_scratch_register) ".cfi_startproc\n"
    "mov x15, x30\n .cfi_register x30, x15\n"
    "mov x14, sp\n .cfi_def_cfa_register x14\n"
    "sub sp, sp, #64\n bl careful_helper\n"
    "mov sp, x14\n .cfi_def_cfa_register sp\n ret x15\n"
    ".cfi_endproc\n" END(in_scratch_register)

    /* Meanwhile x15 holds a return address, but not the one that the caller's rule means. */
    BEGIN(borrowing_helper) ".cfi_startproc\n"
    "mov x4, x15\n mov x15, x13\n" COUNT_DOWN "mov x15, x4\n ret\n"
    ".cfi_endproc\n" END(borrowing_helper)

    BEGIN(borrowed_from) ".cfi_startproc\n"
    "mov x15, x30\n .cfi_register x30, x15\n"
    "sub sp, sp, #16\n .cfi_def_cfa_offset 16\n bl borrowing_helper\n"
    "add sp, sp, #16\n .cfi_def_cfa_offset 0\n ret x15\n"
    ".cfi_endproc\n" END(borrowed_from)

    BEGIN(in_overwritten_register) ".cfi_startproc\n"
    "mov x13, x30\n .cfi_register x30, x13\n bl borrowed_from\n ret x13\n"
    ".cfi_endproc\n" END(in_overwritten_register)

    BEGIN(with_no_description)
    "stp x29, x23, [sp, #-32]!\n str x30, [sp, #16]\n mov x4, sp\n" ALIGN_STACK "str x4, [sp, #-16]!\n"
    "mov x29, #0\n mov x23, #0\n blr x0\n"
    "ldr x4, [sp]\n mov sp, x4\n ldr x30, [sp, #16]\n ldp x29, x23, [sp], #32\n ret\n" END(with_no_description));
#define OVERWRITE_PRESERVED() __asm__ volatile("mov x23, #0" : : : "x23")
#endif
/* clang-format on */

FRAME static void leaf(void)
{
    for (volatile int i = 0; i < 50000; i++) {
    }
}

FRAME static void overwriting(void)
{
    OVERWRITE_PRESERVED();
    leaf();
}

FRAME static void through_undescribed(void)
{
    with_no_description(leaf);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: assembly MODE MILLISECONDS");
    for (struct sampled_time time = {0}; sampled_ns(&time) < strtol(argv[2], NULL, 10) * MS;) {
        if (strcmp(argv[1], "preserved") == 0)
            in_preserved_register(overwriting);
        else if (strcmp(argv[1], "undescribed") == 0)
            in_preserved_register(through_undescribed);
        else if (strcmp(argv[1], "scratch") == 0)
            in_scratch_register();
        else
            in_overwritten_register();
    }
    return 0;
}
