/* Replaces a library's function for the whole portable file, the libraries included. packaging/portable/link
 * passes the linker a --wrap for each. */
#pragma once

/* After WRAP(name), define wrap_name. It may call the library's own as real_name. */
#define WRAP(name)                                                                                           \
    extern __typeof__(name) real_##name __asm__("__real_" #name), wrap_##name __asm__("__wrap_" #name)
