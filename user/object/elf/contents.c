#include "object/elf/contents.h"

#include <libdeflate.h>
#include <string.h>
#include <zstd.h>

#include "base/units.h"

enum compression {
    COMPRESSION_NONE = 0,
    COMPRESSION_ZLIB = ELFCOMPRESS_ZLIB,
    COMPRESSION_ZSTD = 2, /* ELFCOMPRESS_ZSTD, which <elf.h> has only since glibc 2.37 */
};

struct packing {
    uint64_t compression;
    uint64_t header_size;
    uint64_t size;
};

const struct elf_section *elf_debug_section(const struct elf_image *image, const char *name)
{
    g_autofree char *plain = g_strconcat(".debug_", name, NULL);
    g_autofree char *packed = g_strconcat(".zdebug_", name, NULL);
    const struct elf_section *section = elf_image_section(image, plain);
    return section ? section : elf_image_section(image, packed);
}

static struct packing read_packing(const struct elf_image *image, const struct elf_section *section)
{
    bool is_gnu = g_str_has_prefix(section->name, ".zdebug_");
    if (!is_gnu && !(section->flags & SHF_COMPRESSED))
        return (struct packing){.size = section->size};

    uint8_t bytes[sizeof(Elf64_Chdr)];
    size_t size = MIN(sizeof(bytes), section->size);
    if (!elf_image_read(image, section->offset, bytes, size))
        return (struct packing){0};
    struct reader header = reader_over(bytes, size);
    struct packing packing = {.compression = COMPRESSION_ZLIB};
    if (is_gnu) {
        reader_bytes(&header, strlen("ZLIB"));
        packing.size = reader_be(&header, 8);
    } else {
        packing.compression = (uint32_t)reader_le(&header, image->word_size);
        packing.size = reader_le(&header, image->word_size);
        reader_bytes(&header, image->word_size); /* ch_addralign */
    }
    packing.header_size = header.position;
    return header.failed ? (struct packing){0} : packing;
}

uint64_t elf_contents_size(const struct elf_image *image, const struct elf_section *section)
{
    return read_packing(image, section).size;
}

static bool decompress(uint64_t compression, GBytes *packed, void *buffer, size_t size)
{
    struct reader input = reader_over_bytes(packed);
    if (input.failed)
        return false;
    if (compression == COMPRESSION_ZSTD)
        return ZSTD_decompress(buffer, size, input.data, input.size) == size;
    /* Much faster than zlib, and glibc's debug file is inflated in most recordings. */
    struct libdeflate_decompressor *inflater =
        compression == COMPRESSION_ZLIB ? libdeflate_alloc_decompressor() : NULL;
    bool whole = inflater && libdeflate_zlib_decompress(inflater, input.data, input.size, buffer, size,
                                                        NULL) == LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(inflater);
    return whole;
}

bool elf_contents_read_into(const struct elf_image *image, const struct elf_section *section, void *buffer,
                            size_t size, GError **error)
{
    struct packing packing = read_packing(image, section);
    if (packing.compression == COMPRESSION_NONE)
        return elf_image_read(image, section->offset, buffer, size) ||
               fail(error, "its section %s is cut short", section->name);

    g_autoptr(GBytes) packed =
        elf_image_read_bytes(image, section->offset + packing.header_size,
                             section->size - packing.header_size, ZSTD_compressBound(size));
    return decompress(packing.compression, packed, buffer, size) ||
           fail(error, "its section %s cannot be decompressed", section->name);
}

GBytes *elf_contents_read(const struct elf_image *image, const struct elf_section *section, size_t max_size,
                          GError **error)
{
    uint64_t size = elf_contents_size(image, section);
    void *buffer;
    g_autoptr(GBytes) bytes = size <= max_size ? elf_image_allocate(image, size, &buffer) : NULL;
    if (!bytes) {
        g_autofree char *limit = format_size((int64_t)max_size);
        error_set(error, HEARTH_ERROR_FAILED, "its section %s is too large (the limit is %s)", section->name,
                  limit);
        return NULL;
    }
    return elf_contents_read_into(image, section, buffer, size, error) ? g_steal_pointer(&bytes) : NULL;
}
