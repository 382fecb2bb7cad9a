/* A file's data as the dynamic linker leaves it. A relocation with an addend needs nothing from the word that
 * it fills, so a linker may leave that word zero in the file, and lld does. */
#pragma once

#include "object/elf/image.h"

/* The section's bytes, with each pointer into the file itself as if it were loaded at the linker's addresses.
 */
GBytes *elf_relocated_contents(const struct elf_image *image, const struct elf_section *section,
                               size_t max_size, GError **error);
