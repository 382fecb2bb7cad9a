/* huge_frames COUNT KIBIBYTES MILLISECONDS: works below that many frames of that size. */
#include "capture/truth.h"

FRAME static long burn(long cpu_ns)
{
    return spin(cpu_ns);
}

FRAME static long huge_frame(long count, long size, long cpu_ns)
{
    volatile char bytes[size];
    for (long i = 0; i < size; i += PAGE)
        bytes[i] = 0;
    return (count > 1 ? huge_frame(count - 1, size, cpu_ns) : burn(cpu_ns)) + bytes[0];
}

int main(int argc, char **argv)
{
    if (argc != 4)
        errx(2, "usage: huge_frames COUNT KIBIBYTES MILLISECONDS");
    huge_frame(strtol(argv[1], NULL, 10), strtol(argv[2], NULL, 10) * 1024, strtol(argv[3], NULL, 10) * MS);
    return 0;
}
