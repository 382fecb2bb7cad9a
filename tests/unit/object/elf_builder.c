#include "tests/unit/object/elf_builder.h"

#include <sys/mman.h>

#define TEXT_SECTION 1

uint64_t elf_builder_next_address(const struct elf_builder *builder)
{
    return LOAD_ADDRESS + builder->file->len;
}

Elf64_Shdr *elf_builder_add(struct elf_builder *builder, const char *name, const void *bytes, size_t size)
{
    Elf64_Shdr section = {.sh_name = builder->section_names->len,
                          .sh_type = SHT_PROGBITS,
                          .sh_addr = elf_builder_next_address(builder),
                          .sh_offset = builder->file->len,
                          .sh_size = size};
    g_string_append_len(builder->section_names, name, (gssize)strlen(name) + 1);
    g_byte_array_append(builder->file, bytes, size);
    g_byte_array_append(builder->file, (const uint8_t[8]){0}, -size % 8);
    g_array_append_val(builder->sections, section);
    return &g_array_index(builder->sections, Elf64_Shdr, builder->sections->len - 1);
}

struct elf_builder *elf_builder_create(uint16_t machine)
{
    struct elf_builder *builder = g_new0(struct elf_builder, 1);
    builder->header =
        (Elf64_Ehdr){.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                     .e_type = ET_EXEC,
                     .e_machine = machine,
                     .e_phoff = sizeof(Elf64_Ehdr),
                     .e_phentsize = sizeof(Elf64_Phdr),
                     .e_phnum = 1,
                     .e_shentsize = sizeof(Elf64_Shdr)};
    builder->file = g_byte_array_new_take(g_malloc0(TEXT_OFFSET), TEXT_OFFSET);
    builder->sections = g_array_set_size(g_array_new(FALSE, TRUE, sizeof(Elf64_Shdr)), 1);
    builder->section_names = g_string_new_len("", 1);
    uint8_t text[TEXT_BYTES];
    memset(text, 0x06, sizeof(text));
    elf_builder_add(builder, ".text", text, sizeof(text))->sh_flags = SHF_ALLOC | SHF_EXECINSTR;
    return builder;
}

void elf_builder_put_code(struct elf_builder *builder, size_t text_offset, const void *code, size_t size)
{
    memcpy(builder->file->data + TEXT_OFFSET + text_offset, code, size);
}

Elf64_Shdr *elf_builder_add_symbols(struct elf_builder *builder, uint32_t type,
                                    const struct test_symbol *symbols)
{
    g_autoptr(GString) names = g_string_new_len("", 1);
    g_autoptr(GArray) entries = g_array_set_size(g_array_new(FALSE, TRUE, sizeof(Elf64_Sym)), 1);
    for (const struct test_symbol *symbol = symbols; symbol->name; symbol++) {
        Elf64_Sym entry = {.st_name = names->len,
                           .st_info = ELF64_ST_INFO(symbol->binding, symbol->type),
                           .st_shndx = TEXT_SECTION,
                           .st_value = TEXT_ADDRESS + symbol->text_offset,
                           .st_size = symbol->size};
        g_array_append_val(entries, entry);
        g_string_append_len(names, symbol->name, (gssize)strlen(symbol->name) + 1);
    }
    bool is_dynamic = type == SHT_DYNSYM;
    elf_builder_add(builder, is_dynamic ? ".dynstr" : ".strtab", names->str, names->len)->sh_type =
        SHT_STRTAB;
    Elf64_Shdr *section = elf_builder_add(builder, is_dynamic ? ".dynsym" : ".symtab", entries->data,
                                          entries->len * sizeof(Elf64_Sym));
    section->sh_type = type;
    section->sh_link = builder->sections->len - 2;
    return section;
}

void elf_builder_add_build_id(struct elf_builder *builder, const char *four_bytes)
{
    struct {
        Elf64_Nhdr header;
        char name[4];
        char id[4];
    } note = {{4, 4, NT_GNU_BUILD_ID}, "GNU", {0}};
    memcpy(note.id, four_bytes, sizeof(note.id));
    elf_builder_add(builder, ".note.gnu.build-id", &note, sizeof(note))->sh_type = SHT_NOTE;
}

GBytes *elf_builder_finish(struct elf_builder *builder)
{
    g_autoptr(GString) names =
        g_string_new_len(builder->section_names->str, (gssize)builder->section_names->len);
    g_string_append_c(names, '\0');
    elf_builder_add(builder, "", names->str, names->len)->sh_type = SHT_STRTAB;
    builder->header.e_shoff = builder->file->len;
    builder->header.e_shnum = builder->sections->len;
    builder->header.e_shstrndx = builder->sections->len - 1;
    Elf64_Phdr segment = {
        .p_type = PT_LOAD, .p_flags = PF_R | PF_X, .p_vaddr = LOAD_ADDRESS, .p_filesz = builder->file->len};
    g_byte_array_append(builder->file, (const uint8_t *)builder->sections->data,
                        builder->sections->len * sizeof(Elf64_Shdr));
    memcpy(builder->file->data, &builder->header, sizeof(builder->header));
    memcpy(builder->file->data + sizeof(builder->header), &segment, sizeof(segment));

    GBytes *bytes = g_byte_array_free_to_bytes(builder->file);
    g_array_unref(builder->sections);
    g_string_free(builder->section_names, TRUE);
    g_free(builder);
    return bytes;
}

struct object_file *open_bytes(GBytes *bytes, int root_fd)
{
    int fd = memfd_create("test", 0);
    assert_int_equal(write(fd, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes)),
                     g_bytes_get_size(bytes));
    return object_file_open(fd, "/lib/libtest.so", root_fd, NULL);
}

struct object_file *elf_builder_open(struct elf_builder *builder)
{
    g_autoptr(GBytes) bytes = elf_builder_finish(builder);
    struct object_file *object = open_bytes(bytes, -1);
    assert_non_null(object);
    return object;
}

static void append_frame(const struct source_frame *frame, void *text)
{
    g_string_append_printf(text, "%s%s%s", frame->name, frame->signature ? frame->signature : "",
                           frame->inlined ? "_[i];" : "");
}

void assert_described(struct object_file *object, uint64_t text_offset, const char *expected)
{
    g_autoptr(GString) text = g_string_new(NULL);
    assert_int_equal(object_file_describe(object, TEXT_OFFSET + text_offset, append_frame, text),
                     *expected != 0);
    assert_string_equal(text->str, expected);
}
