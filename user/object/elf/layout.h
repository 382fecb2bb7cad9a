/* Where a program's code lay in its file, for frames that were kept as offsets. Files with one build ID need
 * not agree on that: a debug file has no code, and patchelf moves it. */
#pragma once

#include "object/elf/image.h"

/* Whether the headers say where the code is. Those of a program do, and those of eu-strip's debug files. */
bool elf_layout_is_stated(const struct elf_image *image);

/* Appends the image's code to an array of struct elf_segment. Where that is not stated, it is what every
 * linker would have made of these addresses; and nothing if they left it a choice. */
void elf_layout_add(GArray *layout, const struct elf_image *image);

/* False if no segment holds the offset, or two give it different addresses. */
bool elf_layout_address_of(const GArray *layout, uint64_t offset, uint64_t *address);
