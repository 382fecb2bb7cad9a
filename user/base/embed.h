/* Files built into the program. The assembler reads them, so name each in a build.mk as a prerequisite of
 * the object that embeds it (see user/export/build.mk), or a change to the file will not be noticed. */
#pragma once

#include <stddef.h>

/* At file scope: EMBED(page, "user/export/viewer/page.html"), with a path from the project's root, declares
 * `const char page[]`. A NUL follows the bytes. The name is global, so give it its module's prefix. */
#define EMBED(name, path)                                                                                    \
    __asm__(".pushsection .rodata\n"                                                                         \
            ".global " #name ", " #name "_end\n"                                                             \
            ".hidden " #name ", " #name "_end\n" #name ":\n"                                                 \
            ".incbin \"" path "\"\n" #name "_end:\n"                                                         \
            ".byte 0\n"                                                                                      \
            ".popsection\n");                                                                                \
    extern const char name[], name##_end[] /* NOLINT(bugprone-macro-parentheses): a declarator */

#define EMBEDDED_SIZE(name) ((size_t)((const char *)name##_end - (const char *)(name)))
