/* Inlined functions and lines from DWARF. A compilation unit is indexed when an address first falls in it. */
#pragma once

#include "object/elf/image.h"
#include "object/symbols/source_place.h"

struct debug_info;

/* `shared` is the image that .gnu_debugaltlink names, or NULL. Neither is needed afterwards. */
struct debug_info *debug_info_load(const struct elf_image *image, const struct elf_image *shared,
                                   size_t max_bytes, GError **error);
void debug_info_destroy(struct debug_info *info);
size_t debug_info_memory_bytes(const struct debug_info *info);

/* Gives no places for an address that DWARF does not cover. */
void debug_info_find(struct debug_info *info, uint64_t address, struct source_places *found);
