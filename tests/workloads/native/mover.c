/* A library that moves the code of another file to other memory at the same address, in the ways of programs
 * that want huge pages. */
#include <link.h>
#include <sys/mman.h>

#include "capture/truth.h"

#define HUGE_PAGE (2L << 20)

void move_code(char *function, const char *how, const char *extent);

struct range {
    char *function;
    char *start, *end;
    int with_constants;
};

static int find_range(struct dl_phdr_info *file, size_t size __attribute__((unused)), void *data)
{
    struct range *range = data;
    char *first = NULL;
    for (const ElfW(Phdr) *segment = file->dlpi_phdr; segment < file->dlpi_phdr + file->dlpi_phnum;
         segment++) {
        char *start = (char *)file->dlpi_addr + segment->p_vaddr, *end = start + segment->p_filesz;
        if (segment->p_type != PT_LOAD)
            continue;
        first = first ? first : start;
        if (range->function >= start && range->function < end) {
            range->start = range->with_constants ? first : start;
            range->end = end;
            return 1;
        }
    }
    return 0;
}

static char *map(char *address, long size, int protection, int flags, int fd)
{
    return (char *)MUST(mmap(address, size, protection, flags | (address ? MAP_FIXED : 0), fd, 0));
}

static void through_file(char *start, long size, const char *how)
{
    int is_huge = strcmp(how, "hugetlbfs") == 0;
    long file_size = is_huge ? (size + HUGE_PAGE - 1) & -HUGE_PAGE : size;
    int fd = MUST(memfd_create("code", is_huge ? MFD_HUGETLB : 0));
    MUST(ftruncate(fd, file_size));
    char *writable = memcpy(map(NULL, file_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd), start, size);
    munmap(writable, file_size);
    map(start, file_size, PROT_READ | PROT_EXEC, strcmp(how, "shared") == 0 ? MAP_SHARED : MAP_PRIVATE, fd);
    close(fd);
}

/* HOW is mremap, overwrite, memfd, shared or hugetlbfs. EXTENT is the function's "page", its "segment", or
 * "image" for all from the ELF header on. */
void move_code(char *function, const char *how, const char *extent)
{
    struct range range = {function, function, function + 1, strcmp(extent, "image") == 0};
    if (strcmp(extent, "page") != 0)
        dl_iterate_phdr(find_range, &range);
    char *start = range.start - (long)range.start % PAGE;
    long size = (range.end - start + PAGE - 1) & -PAGE;
    if (strcmp(how, "mremap") != 0 && strcmp(how, "overwrite") != 0) {
        through_file(start, size, how);
        return;
    }
    char *copy =
        memcpy(map(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1), start, size);
    if (strcmp(how, "mremap") == 0) {
        MUST(mprotect(copy, size, PROT_READ | PROT_EXEC));
        MUST(mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start));
    } else {
        memcpy(map(start, size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1), copy,
               size);
        MUST(mprotect(start, size, PROT_READ | PROT_EXEC));
    }
    __builtin___clear_cache(start, start + size);
}
