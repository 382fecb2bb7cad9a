/* The container level of an untrusted little-endian ELF file: its headers, and bounded reads of its parts.
 *
 * libelf is not used for this. It either maps the file, which raises SIGBUS when the file shrinks, or reads
 * whole sections of whatever size they claim; and it gives up on a file whose section headers are damaged,
 * although such a file runs. */
#pragma once

#include <elf.h>

#include "base/cleanup.h"
#include "base/memory_pool.h"
#include "base/reader.h"

#define ELF_MAX_STRING_BYTES ((size_t)16 << 10)
#define ELF_MAX_BUILD_ID_BYTES 64

struct elf_section {
    const char *name;
    uint32_t type;
    uint32_t link;
    uint64_t flags;
    uint64_t address;
    uint64_t offset;
    uint64_t size;
};

struct elf_segment {
    uint32_t type;
    uint32_t flags;
    uint64_t offset;
    uint64_t address;
    uint64_t file_size;
    uint64_t memory_size;
    uint64_t alignment;
};

struct elf_image {
    int fd;           /* -1 for an image in memory, and while its object has closed it */
    GBytes *memory;   /* NULL for one in a file */
    uint64_t start;   /* in the file; every other offset counts from here */
    uint64_t size;    /* to the end of the file */
    size_t word_size; /* 4 or 8 */
    uint16_t type;
    uint16_t machine;
    uint64_t entry;
    struct elf_segment *segments;
    size_t segment_count;
    /* Without usable section headers, .dynsym, .dynstr, .eh_frame and .text are recovered from the segments.
     */
    struct elf_section *sections;
    size_t section_count;
    bool sections_recovered;
    bool sections_damaged;
    char *section_names;
    size_t section_names_bytes;
    char *build_id; /* in hexadecimal, or "" */
    /* Of what is read from it in bulk, and of the tables made from that. NULL at first, for no limit. */
    struct memory_pool *pool;
};

/* Each takes over its argument, also on failure. For a negative `fd`, errno is taken as the cause. */
struct elf_image *elf_image_open(int fd, GError **error);
struct elf_image *elf_image_open_at(int fd, uint64_t start, GError **error);
struct elf_image *elf_image_open_memory(GBytes *memory, GError **error);
void elf_image_destroy(struct elf_image *image);
DEFINE_AUTO(elf_image, elf_image_destroy)
size_t elf_image_memory_bytes(const struct elf_image *image);

/* NULL unless the section has contents in this file. */
const struct elf_section *elf_image_section(const struct elf_image *image, const char *name);
const struct elf_section *elf_image_section_of_type(const struct elf_image *image, uint32_t type);
const struct elf_segment *elf_image_segment(const struct elf_image *image, uint32_t type);

/* The loaded segment whose part in the file holds this address, or NULL. */
const struct elf_segment *elf_image_segment_at(const struct elf_image *image, uint64_t address);
bool elf_image_offset_of(const struct elf_image *image, uint64_t address, uint64_t *offset);
bool elf_image_address_of(const struct elf_image *image, uint64_t offset, uint64_t *address);

static inline bool elf_segment_is_code(const struct elf_segment *segment)
{
    return segment->type == PT_LOAD && segment->flags & PF_X;
}

/* The offsets from the first byte of its code to after the last; both 0 if it has none. */
void elf_image_code_range(const struct elf_image *image, uint64_t *start, uint64_t *end);

/* Takes from its pool. A refusal says nothing of the file, so it is a setback (base/guard.h). */
bool elf_image_take_memory(const struct elf_image *image, size_t bytes);
/* A buffer from its pool, for the caller to fill; or NULL. */
GBytes *elf_image_allocate(const struct elf_image *image, size_t size, void **buffer);

/* All of the bytes, or false. */
bool elf_image_read(const struct elf_image *image, uint64_t offset, void *buffer, size_t size);
bool elf_image_read_address(const struct elf_image *image, uint64_t address, void *buffer, size_t size);
/* NULL when the range is not all there or is larger than `max_size`. */
GBytes *elf_image_read_bytes(const struct elf_image *image, uint64_t offset, uint64_t size, size_t max_size);
/* The string at `index` of a string table, or NULL. */
char *elf_image_read_string(const struct elf_image *image, const struct elf_section *strings, uint64_t index);

/* The values of the dynamic section's entries with this tag, as uint64_t. */
GArray *elf_image_dynamic_values(const struct elf_image *image, uint64_t tag);
/* The first of them, or 0. */
uint64_t elf_image_dynamic_value(const struct elf_image *image, uint64_t tag);

/* The contents of a note in the loaded segments, or NULL. */
GBytes *elf_image_note(const struct elf_image *image, const char *owner, uint32_t type);

static inline struct reader reader_over_bytes(GBytes *bytes)
{
    if (!bytes)
        return (struct reader){.failed = true};
    return reader_over(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
}
