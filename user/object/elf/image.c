#include "object/elf/image.h"

#include <string.h>
#include <sys/stat.h>

#include "base/guarded_io.h"

#define MAX_SEGMENTS 256
#define MAX_SECTIONS 8192
#define MAX_SECTION_NAME_BYTES ((size_t)1 << 20)
#define MAX_NOTE_BYTES ((size_t)64 << 10)
#define MAX_DYNAMIC_BYTES ((size_t)64 << 10)
/* The only form of .eh_frame_hdr that linkers write: version 1, then a 4-byte relative pointer. */
#define EH_FRAME_HEADER_START 0x1b01

struct header_table {
    uint64_t offset;
    size_t entry_size;
    size_t count;
};

bool elf_image_read(const struct elf_image *image, uint64_t offset, void *buffer, size_t size)
{
    if (offset > image->size || size > image->size - offset)
        return false;
    if (image->memory && size > 0) {
        memcpy(buffer, (const char *)g_bytes_get_data(image->memory, NULL) + offset, size);
        return true;
    }
    return guarded_pread(image->fd, buffer, size, image->start + offset) == (ssize_t)size;
}

bool elf_image_read_address(const struct elf_image *image, uint64_t address, void *buffer, size_t size)
{
    uint64_t offset = 0;
    return elf_image_offset_of(image, address, &offset) && elf_image_read(image, offset, buffer, size);
}

bool elf_image_take_memory(const struct elf_image *image, size_t bytes)
{
    if (memory_pool_take(image->pool, bytes))
        return true;
    errno = ENOMEM;
    guard_note_failure();
    return false;
}

GBytes *elf_image_allocate(const struct elf_image *image, size_t size, void **buffer)
{
    if (!elf_image_take_memory(image, size))
        return NULL;
    *buffer = g_try_malloc(size + 1);
    if (*buffer)
        return memory_pool_wrap(image->pool, *buffer, size);
    memory_pool_give_back(image->pool, size);
    return NULL;
}

GBytes *elf_image_read_bytes(const struct elf_image *image, uint64_t offset, uint64_t size, size_t max_size)
{
    if (size > max_size || size > image->size)
        return NULL;
    void *buffer;
    g_autoptr(GBytes) bytes = elf_image_allocate(image, size, &buffer);
    return bytes && elf_image_read(image, offset, buffer, size) ? g_steal_pointer(&bytes) : NULL;
}

char *elf_image_read_string(const struct elf_image *image, const struct elf_section *strings, uint64_t index)
{
    char text[ELF_MAX_STRING_BYTES];
    if (index >= strings->size)
        return NULL;
    for (size_t guess = 256; guess <= sizeof(text); guess *= 8) {
        size_t size = MIN(guess, strings->size - index);
        if (!elf_image_read(image, strings->offset + index, text, size))
            return NULL;
        if (memchr(text, '\0', size))
            return g_strdup(text);
    }
    return NULL;
}

static bool has_contents(const struct elf_section *section)
{
    return section->type != SHT_NOBITS && section->type != SHT_NULL && section->size > 0;
}

const struct elf_section *elf_image_section(const struct elf_image *image, const char *name)
{
    for (size_t i = 0; i < image->section_count; i++)
        if (has_contents(&image->sections[i]) && strcmp(image->sections[i].name, name) == 0)
            return &image->sections[i];
    return NULL;
}

const struct elf_section *elf_image_section_of_type(const struct elf_image *image, uint32_t type)
{
    for (size_t i = 0; i < image->section_count; i++)
        if (has_contents(&image->sections[i]) && image->sections[i].type == type)
            return &image->sections[i];
    return NULL;
}

const struct elf_segment *elf_image_segment(const struct elf_image *image, uint32_t type)
{
    for (size_t i = 0; i < image->segment_count; i++)
        if (image->segments[i].type == type)
            return &image->segments[i];
    return NULL;
}

const struct elf_segment *elf_image_segment_at(const struct elf_image *image, uint64_t address)
{
    for (size_t i = 0; i < image->segment_count; i++) {
        const struct elf_segment *segment = &image->segments[i];
        if (segment->type == PT_LOAD && address >= segment->address &&
            address - segment->address < segment->file_size)
            return segment;
    }
    return NULL;
}

bool elf_image_offset_of(const struct elf_image *image, uint64_t address, uint64_t *offset)
{
    const struct elf_segment *segment = elf_image_segment_at(image, address);
    if (segment)
        *offset = address - segment->address + segment->offset;
    return segment != NULL;
}

bool elf_image_address_of(const struct elf_image *image, uint64_t offset, uint64_t *address)
{
    for (size_t i = 0; i < image->segment_count; i++) {
        const struct elf_segment *segment = &image->segments[i];
        if (segment->type == PT_LOAD && offset >= segment->offset &&
            offset - segment->offset < segment->file_size) {
            *address = offset - segment->offset + segment->address;
            return true;
        }
    }
    return false;
}

void elf_image_code_range(const struct elf_image *image, uint64_t *start, uint64_t *end)
{
    *start = *end = 0;
    for (size_t i = 0; i < image->segment_count; i++) {
        const struct elf_segment *segment = &image->segments[i];
        if (!elf_segment_is_code(segment) || segment->offset >= image->size)
            continue;
        *start = *end ? MIN(*start, segment->offset) : segment->offset;
        *end = MAX(*end, segment->offset + MIN(segment->file_size, image->size - segment->offset));
    }
}

GArray *elf_image_dynamic_values(const struct elf_image *image, uint64_t tag)
{
    GArray *values = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    const struct elf_segment *dynamic = elf_image_segment(image, PT_DYNAMIC);
    if (!dynamic)
        return values;
    g_autoptr(GBytes) bytes =
        elf_image_read_bytes(image, dynamic->offset, dynamic->file_size, MAX_DYNAMIC_BYTES);
    struct reader reader = reader_over_bytes(bytes);
    for (;;) {
        uint64_t entry_tag = reader_le(&reader, image->word_size);
        uint64_t value = reader_le(&reader, image->word_size);
        if (reader.failed || entry_tag == DT_NULL)
            return values;
        if (entry_tag == tag)
            g_array_append_val(values, value);
    }
}

uint64_t elf_image_dynamic_value(const struct elf_image *image, uint64_t tag)
{
    g_autoptr(GArray) values = elf_image_dynamic_values(image, tag);
    return values->len ? g_array_index(values, uint64_t, 0) : 0;
}

static GBytes *read_header_table(const struct elf_image *image, struct header_table table, size_t max_count)
{
    return elf_image_read_bytes(image, table.offset, table.count * table.entry_size,
                                max_count * sizeof(Elf64_Shdr));
}

static bool read_segments(struct elf_image *image, struct header_table table)
{
    g_autoptr(GBytes) bytes = read_header_table(image, table, MAX_SEGMENTS);
    if (!bytes || table.count > MAX_SEGMENTS)
        return false;
    struct reader entries = reader_over_bytes(bytes);
    size_t word = image->word_size;
    image->segments = g_new0(struct elf_segment, table.count);
    for (; image->segment_count < table.count; image->segment_count++) {
        struct elf_segment *segment = &image->segments[image->segment_count];
        struct reader entry = reader_slice(&entries, table.entry_size);
        segment->type = (uint32_t)reader_le(&entry, 4);
        if (word == 8)
            segment->flags = (uint32_t)reader_le(&entry, 4);
        segment->offset = reader_le(&entry, word);
        segment->address = reader_le(&entry, word);
        reader_bytes(&entry, word); /* p_paddr */
        segment->file_size = reader_le(&entry, word);
        segment->memory_size = reader_le(&entry, word);
        if (word == 4)
            segment->flags = (uint32_t)reader_le(&entry, 4);
        segment->alignment = reader_le(&entry, word);
        if (entry.failed)
            return false;
    }
    return true;
}

static bool read_sections(struct elf_image *image, struct header_table table, size_t names_index)
{
    g_autoptr(GBytes) bytes = read_header_table(image, table, MAX_SECTIONS);
    if (!bytes || table.count > MAX_SECTIONS || names_index >= table.count)
        return false;
    struct reader entries = reader_over_bytes(bytes);
    g_autofree struct elf_section *sections = g_new0(struct elf_section, table.count);
    g_autofree uint32_t *name_offsets = g_new0(uint32_t, table.count);
    for (size_t i = 0; i < table.count; i++) {
        struct reader entry = reader_slice(&entries, table.entry_size);
        name_offsets[i] = (uint32_t)reader_le(&entry, 4);
        sections[i].type = (uint32_t)reader_le(&entry, 4);
        sections[i].flags = reader_le(&entry, image->word_size);
        sections[i].address = reader_le(&entry, image->word_size);
        sections[i].offset = reader_le(&entry, image->word_size);
        sections[i].size = reader_le(&entry, image->word_size);
        sections[i].link = (uint32_t)reader_le(&entry, 4);
        if (entry.failed)
            return false;
    }

    const struct elf_section *strings = &sections[names_index];
    if (strings->size > MAX_SECTION_NAME_BYTES)
        return false;
    g_autofree char *names = g_malloc0(strings->size + 1);
    if (!elf_image_read(image, strings->offset, names, strings->size))
        return false;
    for (size_t i = 0; i < table.count; i++)
        sections[i].name = names + MIN(name_offsets[i], strings->size);
    image->section_names_bytes = strings->size;
    image->section_names = g_steal_pointer(&names);
    image->sections = g_steal_pointer(&sections);
    image->section_count = table.count;
    return true;
}

/* The section is cut to its segment, and left empty if it is in none. */
static struct elf_section recovered_section(const struct elf_image *image, const char *name, uint32_t type,
                                            uint64_t address, uint64_t size)
{
    const struct elf_segment *segment = address ? elf_image_segment_at(image, address) : NULL;
    if (!segment)
        return (struct elf_section){.name = name};
    uint64_t within = address - segment->address;
    return (struct elf_section){.name = name,
                                .type = type,
                                .address = address,
                                .offset = segment->offset + within,
                                .size = MIN(size, segment->file_size - within)};
}

static uint64_t find_eh_frame(const struct elf_image *image)
{
    const struct elf_segment *index = elf_image_segment(image, PT_GNU_EH_FRAME);
    struct {
        uint16_t start;
        uint16_t table_encodings;
        int32_t distance;
    } header;
    if (!index || !elf_image_read(image, index->offset, &header, sizeof(header)) ||
        header.start != EH_FRAME_HEADER_START)
        return 0;
    return index->address + 4 + (uint64_t)(int64_t)header.distance;
}

/* Nothing states the size of the dynamic symbol table, but another dynamic table always follows it. */
static uint64_t dynamic_symbols_size(const struct elf_image *image, uint64_t start)
{
    static const uint64_t other_tables[] = {DT_STRTAB, DT_VERSYM, DT_VERNEED,
                                            DT_VERDEF, DT_HASH,   DT_GNU_HASH};
    uint64_t end = UINT64_MAX;
    for (size_t i = 0; i < G_N_ELEMENTS(other_tables); i++) {
        uint64_t address = elf_image_dynamic_value(image, other_tables[i]);
        if (address > start)
            end = MIN(end, address);
    }
    return end == UINT64_MAX ? 0 : end - start;
}

/* The segment that holds the entry point, or else the first with code. */
static struct elf_section recovered_text(const struct elf_image *image)
{
    const struct elf_segment *code = image->entry ? elf_image_segment_at(image, image->entry) : NULL;
    for (size_t i = 0; !code && i < image->segment_count; i++)
        if (elf_segment_is_code(&image->segments[i]))
            code = &image->segments[i];
    struct elf_section text =
        recovered_section(image, ".text", SHT_PROGBITS, code ? MAX(code->address, 1) : 0, UINT64_MAX);
    text.flags = SHF_ALLOC | SHF_EXECINSTR;
    return text;
}

static void recover_sections(struct elf_image *image)
{
    uint64_t symbols = elf_image_dynamic_value(image, DT_SYMTAB);
    /* .dynstr comes first because the link of .dynsym is left at 0. */
    struct elf_section sections[] = {
        recovered_section(image, ".dynstr", SHT_STRTAB, elf_image_dynamic_value(image, DT_STRTAB),
                          elf_image_dynamic_value(image, DT_STRSZ)),
        recovered_section(image, ".dynsym", SHT_DYNSYM, symbols, dynamic_symbols_size(image, symbols)),
        recovered_section(image, ".eh_frame", SHT_PROGBITS, find_eh_frame(image), UINT64_MAX),
        recovered_text(image),
    };
    image->sections_recovered = true;
    image->sections = g_memdup2(sections, sizeof(sections));
    image->section_count = G_N_ELEMENTS(sections);
}

static GBytes *find_note(const struct elf_image *image, struct elf_segment place, const char *owner,
                         uint32_t wanted_type)
{
    g_autoptr(GBytes) bytes = elf_image_read_bytes(image, place.offset, place.file_size, MAX_NOTE_BYTES);
    struct reader notes = reader_over_bytes(bytes);
    size_t align = place.alignment == 8 ? 8 : 4;
    while (reader_left(&notes) > 0) {
        uint64_t name_size = reader_le(&notes, 4);
        uint64_t size = reader_le(&notes, 4);
        uint64_t type = reader_le(&notes, 4);
        const uint8_t *name = reader_bytes(&notes, name_size);
        reader_bytes(&notes, -notes.position % align);
        const uint8_t *contents = reader_bytes(&notes, size);
        if (name && contents && type == wanted_type && name_size > strlen(owner) &&
            memcmp(name, owner, strlen(owner) + 1) == 0)
            return g_bytes_new(contents, size);
        reader_bytes(&notes, -notes.position % align);
    }
    return NULL;
}

GBytes *elf_image_note(const struct elf_image *image, const char *owner, uint32_t type)
{
    GBytes *note = NULL;
    for (size_t i = 0; !note && i < image->segment_count; i++)
        if (image->segments[i].type == PT_NOTE)
            note = find_note(image, image->segments[i], owner, type);
    return note;
}

static char *read_build_id(const struct elf_image *image)
{
    const struct elf_section *section = elf_image_section(image, ".note.gnu.build-id");
    g_autoptr(GBytes) note =
        section
            ? find_note(image, (struct elf_segment){.offset = section->offset, .file_size = section->size},
                        "GNU", NT_GNU_BUILD_ID)
            : NULL;
    if (!note)
        note = elf_image_note(image, "GNU", NT_GNU_BUILD_ID);
    struct reader id = reader_over_bytes(note);
    GString *hex = g_string_new(NULL);
    while (id.size <= ELF_MAX_BUILD_ID_BYTES && reader_left(&id) > 0)
        g_string_append_printf(hex, "%02x", reader_u8(&id));
    return g_string_free(hex, FALSE);
}

static bool read_headers(struct elf_image *image, GError **error)
{
    uint8_t bytes[sizeof(Elf64_Ehdr)];
    if (!elf_image_read(image, 0, bytes, sizeof(bytes)) || memcmp(bytes, ELFMAG, SELFMAG) != 0)
        return fail(error, "it is not an ELF file");
    if (bytes[EI_DATA] != ELFDATA2LSB || (bytes[EI_CLASS] != ELFCLASS64 && bytes[EI_CLASS] != ELFCLASS32))
        return fail(error, "it is not a little-endian ELF file of 32 or 64 bits");
    image->word_size = bytes[EI_CLASS] == ELFCLASS64 ? 8 : 4;

    struct reader header = reader_over(bytes + EI_NIDENT, sizeof(bytes) - EI_NIDENT);
    struct header_table segments;
    struct header_table sections;
    image->type = (uint16_t)reader_le(&header, 2);
    image->machine = (uint16_t)reader_le(&header, 2);
    reader_bytes(&header, 4); /* e_version */
    image->entry = reader_le(&header, image->word_size);
    segments.offset = reader_le(&header, image->word_size);
    sections.offset = reader_le(&header, image->word_size);
    reader_bytes(&header, 6); /* e_flags, e_ehsize */
    segments.entry_size = reader_le(&header, 2);
    segments.count = reader_le(&header, 2);
    sections.entry_size = reader_le(&header, 2);
    sections.count = reader_le(&header, 2);
    size_t names_index = reader_le(&header, 2);

    if (!read_segments(image, segments))
        return fail(error, "its program headers are damaged");
    if (!read_sections(image, sections, names_index)) {
        image->sections_damaged = sections.count > 0;
        recover_sections(image);
    }
    image->build_id = read_build_id(image);
    return true;
}

struct elf_image *elf_image_open(int fd, GError **error)
{
    return elf_image_open_at(fd, 0, error);
}

struct elf_image *elf_image_open_at(int fd, uint64_t start, GError **error)
{
    AUTO(elf_image) image = g_new0(struct elf_image, 1);
    image->fd = fd;
    struct stat status;
    if (fd < 0 || guarded_fstat(fd, &status) != 0) {
        error_set(error, HEARTH_ERROR_FAILED, "%s", guarded_strerror(errno));
        return NULL;
    }
    if (!S_ISREG(status.st_mode)) {
        error_set(error, HEARTH_ERROR_FAILED, "it is not a regular file");
        return NULL;
    }
    image->start = MIN(start, (uint64_t)status.st_size);
    image->size = (uint64_t)status.st_size - image->start;
    return read_headers(image, error) ? g_steal_pointer(&image) : NULL;
}

struct elf_image *elf_image_open_memory(GBytes *memory, GError **error)
{
    AUTO(elf_image) image = g_new0(struct elf_image, 1);
    image->fd = -1;
    image->memory = memory;
    image->size = g_bytes_get_size(memory);
    return read_headers(image, error) ? g_steal_pointer(&image) : NULL;
}

void elf_image_destroy(struct elf_image *image)
{
    if (!image)
        return;
    guarded_close(&image->fd);
    g_clear_pointer(&image->memory, g_bytes_unref);
    g_free(image->segments);
    g_free(image->sections);
    g_free(image->section_names);
    g_free(image->build_id);
    g_free(image);
}

size_t elf_image_memory_bytes(const struct elf_image *image)
{
    if (!image)
        return 0;
    return sizeof(*image) + image->segment_count * sizeof(*image->segments) +
           image->section_count * sizeof(*image->sections) + image->section_names_bytes +
           (image->memory ? image->size : 0);
}
