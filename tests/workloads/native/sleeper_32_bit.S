/* A 32-bit x86 program that sleeps for good. */
#define SYSTEM_CALL_PAUSE 29

    .globl _start
_start:
    .cfi_startproc
    .cfi_undefined eip
    mov $SYSTEM_CALL_PAUSE, %eax
    int $0x80
    jmp _start
    .cfi_endproc
