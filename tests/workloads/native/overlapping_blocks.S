/* Never run. Its DWARF is as GCC's sometimes is: two blocks hold one address, and the second has the call. */
    .file 1 "blocks.c"
    .text
    .globl outer
    .type outer, %function
outer:
    .loc 1 99
    .rept 16
    nop
    .endr
.Lend:
    .size outer, .Lend - outer

    .section .debug_abbrev
    .byte 1, 0x11, 1, 0x10, 0x17, 0x11, 0x01, 0x12, 0x01, 0, 0 /* a unit: line table, bounds */
    .byte 2, 0x2e, 1, 0x03, 0x08, 0x11, 0x01, 0x12, 0x01, 0, 0 /* a function: name, bounds */
    .byte 3, 0x0b, 1, 0x11, 0x01, 0x12, 0x01, 0, 0             /* a block: bounds */
    .byte 4, 0x1d, 0, 0x03, 0x08, 0x11, 0x01, 0x12, 0x01, 0x58, 0x0b, 0x59, 0x0b, 0, 0 /* a call, and where */
    .byte 0

    .section .debug_info
    .long .Linfo_end - .Linfo
.Linfo:
    .short 4
    .long 0
    .byte 8
    .byte 1
    .long 0
    .quad outer, .Lend
    .byte 2
    .asciz "outer"
    .quad outer, .Lend
    .byte 3
    .quad outer, .Lend
    .byte 0
    .byte 3
    .quad outer, .Lend
    .byte 4
    .asciz "inner"
    .quad outer, .Lend
    .byte 1, 7
    .byte 0, 0, 0
.Linfo_end:

    .section .note.GNU-stack, "", %progbits
