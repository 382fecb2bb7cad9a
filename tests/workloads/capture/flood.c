/* On "go", naps under so many different deep stacks that their words make 64 MB, and then under shallow ones,
 * which fill what room those have left. */
#include "truth.h"

#ifndef DEPTH
#define DEPTH 1000
#define PATHS 4096
#endif

FRAME void descend(int depth, unsigned path);

FRAME void turn_left(int depth, unsigned path)
{
    descend(depth, path);
}

FRAME void turn_right(int depth, unsigned path)
{
    descend(depth, path);
}

FRAME void descend(int depth, unsigned path)
{
    if (!depth)
        nap(20000);
    else
        (path & 1 ? turn_left : turn_right)(depth - 1, path >> 1);
}

int main(void)
{
    wait_for_go();
    for (unsigned path = 0; path < PATHS; path++)
        descend(DEPTH, path);
    for (unsigned path = 0; path < 256; path++)
        descend(8, path);
    puts("flooded");
    wait_for_go();
}
