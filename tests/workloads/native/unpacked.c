/* unpacked FILE MILLISECONDS OFFSET...: maps the libraries that begin at those offsets straight from the
 * file, and after a line of input works below the entry point of each. They must need no relocation. */
#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "capture/truth.h"

#define MOST_LIBRARIES 4
#define ROOM (1L << 20)

typedef void entry_point(void (*callback)(void));

static long cpu_ns;

FRAME static void burn(void)
{
    work_sampled(cpu_ns);
}

static entry_point *load(int fd, long offset)
{
    Elf64_Ehdr header;
    MUST(pread(fd, &header, sizeof(header), offset));
    char *base = (char *)MUST(mmap(NULL, ROOM, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    for (long i = 0; i < header.e_phnum; i++) {
        Elf64_Phdr segment;
        MUST(pread(fd, &segment, sizeof(segment), offset + header.e_phoff + i * sizeof(segment)));
        long before = segment.p_offset % PAGE;
        if (segment.p_type == PT_LOAD)
            MUST(mmap(base + segment.p_vaddr - before, before + segment.p_filesz,
                      PROT_READ | (segment.p_flags & PF_X ? PROT_EXEC : 0), MAP_PRIVATE | MAP_FIXED, fd,
                      offset + segment.p_offset - before));
    }
    return (entry_point *)(base + header.e_entry);
}

int main(int argc, char **argv)
{
    if (argc < 4 || argc > 3 + MOST_LIBRARIES)
        errx(2, "usage: unpacked FILE MILLISECONDS OFFSET...");
    int fd = MUST(open(argv[1], O_RDONLY));
    cpu_ns = strtol(argv[2], NULL, 10) * MS;
    entry_point *entries[MOST_LIBRARIES];
    for (int i = 3; i < argc; i++)
        entries[i - 3] = load(fd, strtol(argv[i], NULL, 10));
    wait_for_go();
    for (int i = 3; i < argc; i++)
        entries[i - 3](burn);
    return 0;
}
