#include "object/elf/relocations.h"

#include <string.h>

#include "object/elf/contents.h"

#define MAX_RELOCATIONS ((uint64_t)16 << 20)
#define BLOCK_RELOCATIONS 2048

/* False for one that is no pointer, or points into another file. */
static bool find_target(const struct elf_image *image, uint64_t symbols, const Elf64_Rela *relocation,
                        uint64_t *target)
{
    bool is_arm64 = image->machine == EM_AARCH64;
    uint64_t type = ELF64_R_TYPE(relocation->r_info);
    *target = (uint64_t)relocation->r_addend;
    if (type == (is_arm64 ? R_AARCH64_RELATIVE : R_X86_64_RELATIVE))
        return true;
    Elf64_Sym symbol;
    if (type != (is_arm64 ? R_AARCH64_ABS64 : R_X86_64_64) ||
        !elf_image_read_address(image, symbols + ELF64_R_SYM(relocation->r_info) * sizeof(symbol), &symbol,
                                sizeof(symbol)))
        return false;
    *target += symbol.st_value;
    return symbol.st_shndx != SHN_UNDEF;
}

static void relocate(const struct elf_image *image, uint64_t address, uint8_t *bytes, size_t size)
{
    uint64_t table = elf_image_dynamic_value(image, DT_RELA);
    uint64_t count = MIN(elf_image_dynamic_value(image, DT_RELASZ) / sizeof(Elf64_Rela), MAX_RELOCATIONS);
    uint64_t symbols = elf_image_dynamic_value(image, DT_SYMTAB);
    g_autofree Elf64_Rela *block = g_new(Elf64_Rela, BLOCK_RELOCATIONS);
    for (uint64_t done = 0; done < count; done += BLOCK_RELOCATIONS) {
        size_t taken = MIN(BLOCK_RELOCATIONS, count - done);
        if (!elf_image_read_address(image, table + done * sizeof(*block), block, taken * sizeof(*block)))
            return;
        for (size_t i = 0; i < taken; i++) {
            uint64_t within = block[i].r_offset - address, target;
            if (within < size && size - within >= sizeof(target) &&
                find_target(image, symbols, &block[i], &target))
                memcpy(bytes + within, &target, sizeof(target));
        }
    }
}

GBytes *elf_relocated_contents(const struct elf_image *image, const struct elf_section *section,
                               size_t max_size, GError **error)
{
    GBytes *contents = elf_contents_read(image, section, max_size, error);
    /* Nobody else has seen the bytes yet. */
    if (contents && image->word_size == 8)
        relocate(image, section->address, (uint8_t *)g_bytes_get_data(contents, NULL),
                 g_bytes_get_size(contents));
    return contents;
}
