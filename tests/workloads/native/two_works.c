/* two_works first|other MILLISECONDS: works under one of two functions. */
#include "capture/truth.h"

FRAME static long burn(long cpu_ns)
{
    return spin(cpu_ns);
}

FRAME static long first_work(long cpu_ns)
{
    return burn(cpu_ns) + 1;
}

FRAME static long other_work(long cpu_ns)
{
    return burn(cpu_ns) + 2;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: two_works first|other MILLISECONDS");
    (strcmp(argv[1], "first") == 0 ? first_work : other_work)(strtol(argv[2], NULL, 10) * MS);
    return 0;
}
