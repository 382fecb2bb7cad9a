/* A library whose unwind table has about ROWS rows, and whose symbol table SYMBOLS functions. Only `work`
 * runs. */
#define TEXT(number) #number
#define NUMBER(macro) TEXT(macro)

/* clang-format off */
__asm__(".text\n"
        ".cfi_startproc\n"
        ".rept " NUMBER(ROWS) " / 2\n"
        "nop\n"
        ".cfi_adjust_cfa_offset 16\n"
        "nop\n"
        ".cfi_adjust_cfa_offset -16\n"
        ".endr\n"
        ".cfi_endproc\n"
        ".macro filler\n"
        ".type filler_\\@, %function\n"
        "filler_\\@: nop\n"
        ".endm\n"
        ".cfi_startproc\n"
        ".rept " NUMBER(SYMBOLS) "\n"
        "filler\n"
        ".endr\n"
        ".cfi_endproc\n");
/* clang-format on */

__attribute__((noinline)) static void spin_in_library(void)
{
    for (volatile int i = 0; i < 100000; i++)
        continue;
}

void work(void)
{
    spin_in_library();
}
