#include "object/symbols/plt.h"

#include <string.h>

#define X86_64_STUB_BYTES 16
#define ARM64_LONGEST_STUB_BYTES 24
#define ARM64_BTI_C 0xd503245fU
#define RELOCATIONS_PER_READ 1024
#define MAX_RELOCATIONS ((uint64_t)4 << 20)

bool plt_is_section(const struct elf_section *section)
{
    return (section->flags & SHF_EXECINSTR) && section->type == SHT_PROGBITS &&
           (g_str_has_prefix(section->name, ".plt") || strcmp(section->name, ".iplt") == 0);
}

/* A stub is an optional endbr64, an optional bnd prefix, then `jmp *slot(%rip)`. */
static uint64_t x86_64_slot(const struct elf_image *image, uint64_t stub)
{
    uint8_t code[11];
    if (!elf_image_read_address(image, stub, code, sizeof(code)))
        return 0;
    size_t at = memcmp(code, "\xf3\x0f\x1e\xfa", 4) == 0 ? 4 : 0;
    at += code[at] == 0xf2;
    if (code[at] != 0xff || code[at + 1] != 0x25)
        return 0;
    int32_t distance = 0;
    memcpy(&distance, code + at + 2, sizeof(distance));
    return stub + at + 6 + (uint64_t)(int64_t)distance;
}

/* A stub is `adrp x16, page; ldr x17, [x16, offset]`, and then more. */
static uint64_t arm64_slot(const struct elf_image *image, uint64_t stub)
{
    uint32_t code[2];
    if (!elf_image_read_address(image, stub, code, sizeof(code)) || (code[0] & 0x9f00001f) != 0x90000010 ||
        (code[1] & 0xffc003ff) != 0xf9400211)
        return 0;
    uint64_t pages = (code[0] >> 5 & 0x7ffff) << 2 | (code[0] >> 29 & 3);
    pages -= (pages & (1U << 20)) << 1;
    return (stub & ~(uint64_t)0xfff) + (pages << 12) + (uint64_t)(code[1] >> 10 & 0xfff) * 8;
}

/* With branch protection a stub is longer and may begin with `bti c`, so its adrp is searched for. */
static uint64_t arm64_slot_of(const struct elf_image *image, const struct elf_section *section,
                              uint64_t address)
{
    uint64_t within = (address - section->address) / 4 * 4;
    uint32_t word = 0;
    if (elf_image_read_address(image, section->address + within, &word, sizeof(word)) && word == ARM64_BTI_C)
        return arm64_slot(image, section->address + within + 4);
    uint64_t slot = 0;
    for (uint64_t back = 0; !slot && back <= within && back < ARM64_LONGEST_STUB_BYTES; back += 4)
        slot = arm64_slot(image, section->address + within - back);
    return slot;
}

static uint64_t x86_64_slot_of(const struct elf_image *image, const struct elf_section *section,
                               uint64_t address)
{
    uint64_t stub = address - (address - section->address) % X86_64_STUB_BYTES;
    /* Without endbr64, the stubs of .plt.got are half as long. */
    bool in_second_half = strcmp(section->name, ".plt.got") == 0 && address - stub >= X86_64_STUB_BYTES / 2;
    uint64_t slot = in_second_half ? x86_64_slot(image, stub + X86_64_STUB_BYTES / 2) : 0;
    return slot ? slot : x86_64_slot(image, stub);
}

static bool find_relocation(const struct elf_image *image, const char *name, uint64_t slot, Elf64_Rela *found)
{
    const struct elf_section *section = elf_image_section(image, name);
    uint64_t total = section ? MIN(section->size / sizeof(Elf64_Rela), MAX_RELOCATIONS) : 0;
    Elf64_Rela block[RELOCATIONS_PER_READ];
    /* Backwards, since relocations with symbols follow the many that have none. */
    for (uint64_t end = total; end > 0;) {
        size_t count = MIN(end, RELOCATIONS_PER_READ);
        end -= count;
        if (!elf_image_read(image, section->offset + end * sizeof(block[0]), block, count * sizeof(block[0])))
            return false;
        for (size_t i = 0; i < count; i++) {
            if (block[i].r_offset == slot) {
                *found = block[i];
                return true;
            }
        }
    }
    return false;
}

static char *symbol_of_slot(const struct elf_image *image, uint64_t slot)
{
    const struct elf_section *symbols = elf_image_section_of_type(image, SHT_DYNSYM);
    const struct elf_section *strings = elf_image_section(image, ".dynstr");
    Elf64_Rela relocation;
    Elf64_Sym symbol;
    if (!symbols || !strings ||
        !(find_relocation(image, ".rela.plt", slot, &relocation) ||
          find_relocation(image, ".rela.dyn", slot, &relocation)) ||
        !elf_image_read(image, symbols->offset + ELF64_R_SYM(relocation.r_info) * sizeof(symbol), &symbol,
                        sizeof(symbol)))
        return NULL;
    return symbol.st_name ? elf_image_read_string(image, strings, symbol.st_name) : NULL;
}

char *plt_target_at(const struct elf_image *image, uint64_t address)
{
    for (size_t i = 0; image->word_size == 8 && i < image->section_count; i++) {
        const struct elf_section *section = &image->sections[i];
        if (address - section->address >= section->size || !plt_is_section(section))
            continue;
        uint64_t slot =
            (image->machine == EM_AARCH64 ? arm64_slot_of : x86_64_slot_of)(image, section, address);
        char *name = slot ? symbol_of_slot(image, slot) : NULL;
        return name ? name : g_strdup("*ABS*");
    }
    return NULL;
}
