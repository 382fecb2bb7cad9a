#include "object/symbols/dwarf_copy.h"

#include <string.h>

#include "base/units.h"
#include "object/elf/contents.h"

#define DEBUG_PREFIX ".debug_"
#define SECTION_ALIGNMENT 16

static const char section_names[][24] = {
    ".debug_info",   ".debug_abbrev",   ".debug_str",  ".debug_line",        ".debug_line_str",
    ".debug_ranges", ".debug_rnglists", ".debug_addr", ".debug_str_offsets",
};

enum {
    COPIED_SECTIONS = G_N_ELEMENTS(section_names),
    NAMES_SECTION = 1,
    FIRST_COPIED_SECTION = 2,
};

/* The start of the copy, which is a small ELF file of its own. The sections' contents follow. */
struct copy_headers {
    Elf64_Ehdr file;
    Elf64_Shdr sections[FIRST_COPIED_SECTION + COPIED_SECTIONS];
    char names[sizeof(section_names)];
};

static const struct elf_section *original_section(const struct elf_image *image, size_t index)
{
    return elf_debug_section(image, section_names[index] + strlen(DEBUG_PREFIX));
}

/* Returns the size of the whole copy, or 0 if it would pass `max_bytes`. */
static size_t lay_out(const struct elf_image *image, size_t max_bytes, struct copy_headers *headers)
{
    *headers = (struct copy_headers){
        .file = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                 .e_type = ET_DYN,
                 .e_machine = image->machine,
                 .e_version = EV_CURRENT,
                 .e_shoff = offsetof(struct copy_headers, sections),
                 .e_ehsize = sizeof(Elf64_Ehdr),
                 .e_shentsize = sizeof(Elf64_Shdr),
                 .e_shnum = G_N_ELEMENTS(headers->sections),
                 .e_shstrndx = NAMES_SECTION},
        .sections[NAMES_SECTION] = {.sh_name = sizeof(section_names) - 1,
                                    .sh_type = SHT_STRTAB,
                                    .sh_offset = offsetof(struct copy_headers, names),
                                    .sh_size = sizeof(section_names)},
    };
    memcpy(headers->names, section_names, sizeof(section_names));
    size_t end = sizeof(*headers);
    for (size_t i = 0; i < COPIED_SECTIONS; i++) {
        const struct elf_section *section = original_section(image, i);
        uint64_t size = section ? elf_contents_size(image, section) : 0;
        if (size > max_bytes || end + size > max_bytes)
            return 0;
        headers->sections[FIRST_COPIED_SECTION + i] =
            (Elf64_Shdr){.sh_name = i * sizeof(section_names[0]),
                         .sh_type = size ? SHT_PROGBITS : SHT_NOBITS,
                         .sh_offset = end,
                         .sh_size = size};
        /* The zeros that follow each section end a string that a damaged one leaves open. */
        end = (end + size + SECTION_ALIGNMENT) / SECTION_ALIGNMENT * SECTION_ALIGNMENT;
    }
    return end;
}

size_t dwarf_copy_size(const struct elf_image *image, size_t max_bytes)
{
    struct copy_headers headers;
    return lay_out(image, max_bytes, &headers);
}

static bool fill(struct dwarf_copy *copy, const struct elf_image *image, size_t max_bytes, GError **error)
{
    struct copy_headers headers;
    copy->size = lay_out(image, max_bytes, &headers);
    copy->bytes = g_try_malloc0(copy->size);
    if (!copy->bytes) {
        g_autofree char *limit = format_size((int64_t)max_bytes);
        return fail(error, "its DWARF is too large (the limit is %s)", limit);
    }
    memcpy(copy->bytes, &headers, sizeof(headers));
    for (size_t i = 0; i < COPIED_SECTIONS; i++) {
        const Elf64_Shdr *place = &headers.sections[FIRST_COPIED_SECTION + i];
        if (place->sh_size > 0 &&
            !elf_contents_read_into(image, original_section(image, i), copy->bytes + place->sh_offset,
                                    place->sh_size, error))
            return false;
    }
    elf_version(EV_CURRENT);
    copy->elf = elf_memory(copy->bytes, copy->size);
    copy->dwarf = copy->elf ? dwarf_begin_elf(copy->elf, DWARF_C_READ, NULL) : NULL;
    return copy->dwarf || fail(error, "its DWARF is damaged");
}

struct dwarf_copy *dwarf_copy_open(const struct elf_image *image, size_t max_bytes, GError **error)
{
    AUTO(dwarf_copy) copy = g_new0(struct dwarf_copy, 1);
    return fill(copy, image, max_bytes, error) ? g_steal_pointer(&copy) : NULL;
}

void dwarf_copy_destroy(struct dwarf_copy *copy)
{
    if (!copy)
        return;
    dwarf_end(copy->dwarf);
    elf_end(copy->elf);
    g_free(copy->bytes);
    g_free(copy);
}
