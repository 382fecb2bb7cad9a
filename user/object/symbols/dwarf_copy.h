/* Opens DWARF with libdw, over a private copy of just the sections that give functions and lines.
 *
 * Given the file itself, libdw would decompress every debug section with no limit, fail on zstd, and open
 * whatever path .gnu_debugaltlink names. */
#pragma once

#include <elfutils/libdw.h>

#include "object/elf/image.h"

struct dwarf_copy {
    Dwarf *dwarf;
    Elf *elf;
    char *bytes;
    size_t size;
};

/* 0 if it would pass `max_bytes`. */
size_t dwarf_copy_size(const struct elf_image *image, size_t max_bytes);
struct dwarf_copy *dwarf_copy_open(const struct elf_image *image, size_t max_bytes, GError **error);
void dwarf_copy_destroy(struct dwarf_copy *copy);
DEFINE_AUTO(dwarf_copy, dwarf_copy_destroy)
