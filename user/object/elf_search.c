#include "object/elf_search.h"

#include <fcntl.h>
#include <string.h>

#include "object/elf_image.h"

/* An image can be mapped only if it begins on a page. */
#define SMALLEST_PAGE_BYTES 4096
/* Linkers may put all constants before the code. */
#define MAX_DISTANCE_BYTES ((uint64_t)256 << 20)
#define MAX_IMAGES_TRIED 16

bool elf_begins_at(int fd, uint64_t offset)
{
    char magic[SELFMAG];
    return pread(fd, magic, SELFMAG, (off_t)offset) == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) == 0;
}

static bool has_code_in(int fd, uint64_t start, uint64_t offset, uint64_t size)
{
    AUTO(elf_image) image = elf_image_open_at(fcntl(fd, F_DUPFD_CLOEXEC, 0), start, NULL);
    uint64_t code_start = 0, code_end = 0;
    if (image)
        elf_image_code_range(image, &code_start, &code_end);
    return offset < code_end && offset + size > code_start;
}

bool elf_search_before(int fd, uint64_t mapped_offset, uint64_t mapped_size, uint64_t *start)
{
    unsigned tried = 0;
    for (uint64_t distance = 0;
         distance <= MIN(mapped_offset, MAX_DISTANCE_BYTES) && tried < MAX_IMAGES_TRIED;
         distance += SMALLEST_PAGE_BYTES) {
        if (!elf_begins_at(fd, mapped_offset - distance))
            continue;
        tried++;
        if (has_code_in(fd, mapped_offset - distance, distance, mapped_size)) {
            *start = mapped_offset - distance;
            return true;
        }
    }
    return false;
}
