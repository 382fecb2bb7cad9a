/* dead_ends REASON: makes 100 calls of getppid under a frame that no walk can leave, for that reason. */
#include "capture/truth.h"

#include <sys/mman.h>

FRAME void call_kernel(void)
{
    for (int i = 0; i < 100; i++)
        getppid();
}

/* Each clears the frame pointer, and calls the function that it is given. */
#define CALL_THROUGH "push %rbp; xor %ebp, %ebp; call *%rdi; pop %rbp; ret;"
void unsupported_rule(void (*)(void)), wrong_rule(void (*)(void)), unreadable(void (*)(void));
#define DESCRIBED(name, rule) ".text; " #name ": .cfi_startproc;" rule CALL_THROUGH ".cfi_endproc;"
__asm__(DESCRIBED(unsupported_rule, ".cfi_def_cfa %r11, 16;")
            DESCRIBED(wrong_rule, ".cfi_def_cfa_offset 4096;")
                DESCRIBED(unreadable, ".cfi_def_cfa_offset 1 << 22;"));

FRAME void under_data(void (*through)(void (*)(void)))
{
    volatile long data[1024];
    for (int i = 0; i < 1024; i++)
        data[i] = 12345;
    through(call_kernel);
    data[0] = data[1];
}

int main(int argc, char **argv)
{
    static const unsigned char generated[] = {0x55, 0x31, 0xed, 0xff, 0xd7, 0x5d, 0xc3};
    void *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    const char *reason = argc > 1 ? argv[1] : "";
    wait_for_go();
    if (strcmp(reason, "generated_code") == 0)
        under_data((void (*)(void (*)(void)))memcpy(page, generated, sizeof generated));
    else if (strcmp(reason, "unsupported_rule") == 0)
        under_data(unsupported_rule);
    else
        under_data(strcmp(reason, "unreadable") == 0 ? unreadable : wrong_rule);
}
