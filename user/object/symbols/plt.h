/* The procedure linkage table: stubs that the linker adds, with no symbols, to call into other files. */
#pragma once

#include "object/elf/image.h"

bool plt_is_section(const struct elf_section *section);

/* The symbol that the stub at `address` jumps to, "*ABS*" if it has none, or NULL outside the stubs. */
char *plt_target_at(const struct elf_image *image, uint64_t address);
