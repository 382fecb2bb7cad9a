/* faults FILE: takes page faults of each kind in a function of its own, and reports the kernel's counts and
 * the growth of the resident set for each. FILE is created, on a disk.
 */
#include "truth.h"

#include <fcntl.h>
#include <sys/mman.h>

#define HUGE_PAGE (512 * PAGE)
#define SIZE (4 * HUGE_PAGE)

#define TOUCHER(name, access)                                                                                \
    FRAME void name(volatile char *memory, long size)                                                        \
    {                                                                                                        \
        for (long offset = 0; offset < size; offset += PAGE)                                                 \
            (access);                                                                                        \
    }
TOUCHER(write_small_pages, memory[offset] = 1)
TOUCHER(write_huge_pages, memory[offset] = 1)
TOUCHER(read_zero_pages, (void)memory[offset])
TOUCHER(read_cached_file, (void)memory[offset])
TOUCHER(read_cold_file, (void)memory[offset])

/* statm and status give a count that may lag by a batch for each CPU; this one walks the page tables. */
static long resident_bytes(void)
{
    char text[2048] = "";
    int file = MUST(open("/proc/self/smaps_rollup", O_RDONLY));
    MUST(read(file, text, sizeof text - 1));
    close(file);
    return atol(strstr(text, "Rss:") + strlen("Rss:")) * 1024;
}

static void measure(const char *name, void (*toucher)(volatile char *, long), char *memory, long size)
{
    struct rusage before, after;
    /* Its first call may map pages of the C library. */
    getrusage(RUSAGE_THREAD, &before);
    long resident_before = resident_bytes();
    getrusage(RUSAGE_THREAD, &before);
    toucher(memory, size);
    getrusage(RUSAGE_THREAD, &after);
    long added = resident_bytes() - resident_before;
    printf("\"%s\": {\"minor\": %ld, \"major\": %ld, \"bytes\": %ld}, ", name,
           after.ru_minflt - before.ru_minflt, after.ru_majflt - before.ru_majflt, added);
}
#define MEASURE(toucher, memory, size) measure(#toucher, toucher, memory, size)

static char *map(int file, int advice)
{
    int protection = file < 0 ? PROT_READ | PROT_WRITE : PROT_READ;
    char *memory =
        mmap(NULL, SIZE + HUGE_PAGE, protection, MAP_PRIVATE | (file < 0 ? MAP_ANONYMOUS : 0), file, 0);
    if (memory == MAP_FAILED)
        err(1, "mmap");
    madvise(memory, SIZE + HUGE_PAGE, advice);
    return file < 0 ? memory + -(uintptr_t)memory % HUGE_PAGE : memory;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: faults FILE");
    int file = MUST(open(argv[1], O_RDWR | O_CREAT | O_TRUNC, 0600));
    MUST(write(file, map(-1, MADV_NOHUGEPAGE), SIZE));
    MUST(fsync(file));
    printf("{\"resident_at_start\": %ld, ", resident_bytes());

    MEASURE(write_small_pages, map(-1, MADV_NOHUGEPAGE), SIZE);
    MEASURE(write_huge_pages, map(-1, MADV_HUGEPAGE), SIZE);
    MEASURE(read_zero_pages, map(-1, MADV_NOHUGEPAGE), SIZE);
    char *cached = map(file, MADV_NORMAL);
    MEASURE(read_cached_file, cached, SIZE);
    MUST(munmap(cached, SIZE + HUGE_PAGE));
    posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
    MEASURE(read_cold_file, map(file, MADV_RANDOM), 64 * PAGE);
    end_truth();
}
