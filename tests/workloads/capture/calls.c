/* calls COUNT: calls probed() and getppid() COUNT times from often(), and a tenth of that from seldom(). */
#include "truth.h"

FRAME void probed(void)
{
    getppid();
}

FRAME void often(long count)
{
    for (long i = 0; i < count; i++)
        probed();
}

FRAME void seldom(long count)
{
    for (long i = 0; i < count / 10; i++)
        probed();
}

int main(int argc, char **argv)
{
    long count = argc > 1 ? atol(argv[1]) : 0;
    often(count);
    seldom(count);
}
