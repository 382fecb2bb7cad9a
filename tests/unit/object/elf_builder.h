/* Makes ELF files for tests. A file is one loaded segment, whose addresses are its offsets plus LOAD_ADDRESS,
 * and its .text covers the offsets from TEXT_OFFSET for TEXT_BYTES. */
#pragma once

#include "tests/unit/checks.h"

#include <elf.h>
#include <string.h>

#include "object/object_file.h"

#define LOAD_ADDRESS 0x400000
#define TEXT_OFFSET 0x1000
#define TEXT_BYTES 0x1000
#define TEXT_ADDRESS (LOAD_ADDRESS + TEXT_OFFSET)

struct elf_builder {
    Elf64_Ehdr header;
    GByteArray *file;
    GArray *sections;
    GString *section_names;
};

struct test_symbol {
    const char *name; /* NULL ends a list */
    uint64_t text_offset;
    uint64_t size;
    unsigned binding;
    unsigned type;
};

/* .text is full of an instruction that nothing decodes. */
struct elf_builder *elf_builder_create(uint16_t machine);
void elf_builder_put_code(struct elf_builder *builder, size_t text_offset, const void *code, size_t size);

/* The address that the next section will have. */
uint64_t elf_builder_next_address(const struct elf_builder *builder);
/* The result is valid until the next section is added. */
Elf64_Shdr *elf_builder_add(struct elf_builder *builder, const char *name, const void *bytes, size_t size);
/* `type` is SHT_SYMTAB or SHT_DYNSYM. Returns the symbols' section. */
Elf64_Shdr *elf_builder_add_symbols(struct elf_builder *builder, uint32_t type,
                                    const struct test_symbol *symbols);
void elf_builder_add_build_id(struct elf_builder *builder, const char *four_bytes);

/* Each destroys the builder. */
GBytes *elf_builder_finish(struct elf_builder *builder);
struct object_file *elf_builder_open(struct elf_builder *builder);

/* As "/lib/libtest.so". NULL if the bytes are refused. */
struct object_file *open_bytes(GBytes *bytes, int root_fd);

/* The frames at an offset within .text, as "inner_[i];outer(signature)"; "" with no name. */
void assert_described(struct object_file *object, uint64_t text_offset, const char *expected);
