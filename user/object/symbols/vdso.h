/* Names in the vDSO, which is stripped, and where an exported function may be no more than a jump to the code
 * that does its work. */
#pragma once

#include "object/symbols/symbol_table.h"

/* Such as "__vdso_clock_gettime", or NULL. */
char *vdso_name_at(const struct elf_image *image, const struct symbol_table *exported, uint64_t address);
