#include "object/elf/search.h"

#include <string.h>

#include "base/guarded_io.h"
#include "object/elf/image.h"

/* An image can be mapped only if it begins on a page. */
#define SMALLEST_PAGE_BYTES 4096
/* Linkers may put all constants before the code. */
#define MAX_DISTANCE_BYTES ((uint64_t)256 << 20)
#define MAX_IMAGES_TRIED 16

bool elf_begins_at(int fd, uint64_t offset)
{
    char magic[SELFMAG];
    return guarded_pread(fd, magic, SELFMAG, offset) == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) == 0;
}

static bool has_code_in(int fd, uint64_t start, uint64_t offset, uint64_t size)
{
    AUTO(elf_image) image = elf_image_open_at(guarded_dup(fd), start, NULL);
    uint64_t code_start = 0, code_end = 0;
    if (image)
        elf_image_code_range(image, &code_start, &code_end);
    return offset < code_end && offset + size > code_start;
}

/* The greatest multiple of a page, from `lowest` to `offset`, at which an image begins. */
static bool find_magic(int fd, uint64_t lowest, uint64_t *offset, struct elf_free_range *free_range)
{
    uint64_t at = *offset, end = at + SMALLEST_PAGE_BYTES;
    for (;; at -= SMALLEST_PAGE_BYTES) {
        if (at >= free_range->start && at < free_range->end) {
            at = free_range->start;
            end = MAX(end, free_range->end);
        } else if (elf_begins_at(fd, at)) {
            *offset = at;
            *free_range = (struct elf_free_range){at + SMALLEST_PAGE_BYTES, end};
            return true;
        }
        if (at <= lowest)
            break;
    }
    *free_range = (struct elf_free_range){at, end};
    return false;
}

bool elf_search_before(int fd, uint64_t mapped_offset, uint64_t mapped_size,
                       struct elf_free_range *free_range, uint64_t *start)
{
    uint64_t at = mapped_offset & ~(uint64_t)(SMALLEST_PAGE_BYTES - 1),
             lowest = at - MIN(at, MAX_DISTANCE_BYTES);
    for (unsigned tried = 0; tried < MAX_IMAGES_TRIED && find_magic(fd, lowest, &at, free_range); tried++) {
        if (has_code_in(fd, at, mapped_offset - at, mapped_size)) {
            *start = at;
            return true;
        }
        if (at <= lowest)
            break;
        at -= SMALLEST_PAGE_BYTES;
    }
    return false;
}
