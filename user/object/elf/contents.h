/* The contents of ELF sections, which may be compressed with zlib or zstd, or in GNU's older .zdebug form. */
#pragma once

#include "object/elf/image.h"

/* Finds ".debug_NAME" or ".zdebug_NAME". */
const struct elf_section *elf_debug_section(const struct elf_image *image, const char *name);

/* The size once decompressed, as the file claims it; 0 if that cannot be read. */
uint64_t elf_contents_size(const struct elf_image *image, const struct elf_section *section);

/* Fills a buffer of exactly elf_contents_size bytes. */
bool elf_contents_read_into(const struct elf_image *image, const struct elf_section *section, void *buffer,
                            size_t size, GError **error);

GBytes *elf_contents_read(const struct elf_image *image, const struct elf_section *section, size_t max_size,
                          GError **error);
