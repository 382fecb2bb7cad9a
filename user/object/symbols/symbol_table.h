/* The functions of one ELF symbol table, by address. Names stay in the file and are read one at a time, so a
 * table takes 16 bytes a function. It borrows its image. */
#pragma once

#include "object/elf/image.h"

struct symbol_table;

struct symbol_table *symbol_table_load(const struct elf_image *image, const struct elf_section *section,
                                       GError **error);
void symbol_table_destroy(struct symbol_table *table);
DEFINE_AUTO(symbol_table, symbol_table_destroy)
size_t symbol_table_memory_bytes(const struct symbol_table *table);

/* The name, without its version, of the function that covers `address`, or NULL. Of several aliases it is the
 * one that a programmer would have called: `read`, not `__libc_read`. */
char *symbol_table_name_at(const struct symbol_table *table, uint64_t address);

struct elf_symbol {
    const char *name; /* without its version */
    uint64_t address;
    uint64_t size;
    uint8_t type; /* STT_FUNC, STT_OBJECT... */
};

/* Visits a table's defined symbols of every type, until the visitor returns false. */
typedef bool elf_symbol_visitor(const struct elf_symbol *symbol, void *data);
bool symbol_table_scan(const struct elf_image *image, const struct elf_section *section,
                       elf_symbol_visitor *visit, void *data, GError **error);
