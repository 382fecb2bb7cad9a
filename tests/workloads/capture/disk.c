/* disk FILE WRITES READS: direct writes of one page and direct reads of two, a flush, and buffered writes
 * that are left to the kernel's flusher. FILE may be a block device.
 */
#include "truth.h"

#include <fcntl.h>

#define FILE_PAGES 64

static char buffer[FILE_PAGES * PAGE] __attribute__((aligned(PAGE)));

FRAME void write_direct(int file, long count)
{
    for (long i = 0; i < count; i++)
        MUST(pwrite(file, buffer, PAGE, i % FILE_PAGES * PAGE));
}

FRAME void read_direct(int file, long count)
{
    for (long i = 0; i < count; i++)
        MUST(pread(file, buffer, 2 * PAGE, 2 * i % FILE_PAGES * PAGE));
}

FRAME void flush_device(int file)
{
    MUST(fdatasync(file));
}

FRAME void write_buffered(int file)
{
    MUST(pwrite(file, buffer, sizeof buffer, 0));
}

int main(int argc, char **argv)
{
    if (argc != 4)
        errx(2, "usage: disk FILE WRITES READS");
    /* Lay the blocks out first, in one piece, so that the measured calls need no other I/O. */
    int direct = MUST(open(argv[1], O_RDWR | O_CREAT | O_DIRECT, 0600));
    memset(buffer, 'x', sizeof buffer);
    posix_fallocate(direct, 0, sizeof buffer);
    MUST(pwrite(direct, buffer, sizeof buffer, 0));
    MUST(fsync(direct));

    long start_ns = clock_ns(CLOCK_MONOTONIC);
    write_direct(direct, atol(argv[2]));
    long written_ns = clock_ns(CLOCK_MONOTONIC);
    read_direct(direct, atol(argv[3]));
    long read_ns = clock_ns(CLOCK_MONOTONIC);
    flush_device(direct);
    write_buffered(MUST(open(argv[1], O_WRONLY)));
    printf("{\"write_us\": %ld, \"read_us\": %ld, \"buffered_bytes\": %zu, ", (written_ns - start_ns) / 1000,
           (read_ns - written_ns) / 1000, sizeof buffer);
    end_truth();
}
