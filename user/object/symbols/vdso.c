#include "object/symbols/vdso.h"

#include "object/decode/instruction.h"

/* An entry may set up arguments, or a landing pad, before it jumps. */
#define MAX_ENTRY_BYTES 64

struct jump_search {
    const struct elf_image *image;
    uint64_t target;
    uint64_t entry; /* of the one exported function that jumps there */
    bool is_shared;
};

/* The start of the function that holds the address, from the sorted table in .eh_frame_hdr; or 0. */
static uint64_t function_start(const struct elf_image *image, uint64_t address)
{
    enum {
        HEADER_BYTES = 12,
        MAX_INDEX_BYTES = 4096
    };
    const struct elf_segment *index = elf_image_segment(image, PT_GNU_EH_FRAME);
    if (!index)
        return 0;
    g_autoptr(GBytes) bytes = elf_image_read_bytes(image, index->offset, index->file_size, MAX_INDEX_BYTES);
    struct reader entries = reader_over_bytes(bytes);
    reader_bytes(&entries, HEADER_BYTES);
    uint64_t found = 0;
    while (reader_left(&entries) >= 8) {
        uint64_t start = index->address + (uint64_t)(int64_t)(int32_t)reader_le(&entries, 8);
        if (start <= address)
            found = start;
    }
    return found;
}

static bool note_jump(const struct elf_symbol *symbol, void *data)
{
    struct jump_search *search = data;
    uint8_t code[MAX_ENTRY_BYTES];
    if (symbol->type != STT_FUNC || symbol->size > sizeof(code) ||
        !elf_image_read_address(search->image, symbol->address, code, symbol->size))
        return true;
    for (size_t at = 0; at < symbol->size;) {
        struct instruction instruction =
            instruction_decode(search->image->machine, reader_over(code + at, symbol->size - at));
        if (instruction.kind == INSTRUCTION_UNKNOWN)
            break;
        if (instruction.kind == INSTRUCTION_JUMP &&
            symbol->address + at + (uint64_t)instruction.target == search->target) {
            search->is_shared |= search->entry != 0 && search->entry != symbol->address;
            search->entry = symbol->address;
        }
        at += instruction.length;
    }
    return true;
}

char *vdso_name_at(const struct elf_image *image, const struct symbol_table *exported, uint64_t address)
{
    g_autofree char *name = symbol_table_name_at(exported, address);
    struct jump_search search = {.image = image, .target = name ? 0 : function_start(image, address)};
    if (search.target &&
        symbol_table_scan(image, elf_image_section_of_type(image, SHT_DYNSYM), note_jump, &search, NULL) &&
        search.entry && !search.is_shared)
        name = symbol_table_name_at(exported, search.entry);
    /* On x86-64 each function also has the name of libc's wrapper, its caller. */
    return name && *name != '_' ? g_strconcat("__vdso_", name, NULL) : g_steal_pointer(&name);
}
