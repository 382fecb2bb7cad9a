/* touches [repeat]: takes page faults at each of a few places, so that every run has the same stacks, to the
 * instruction. If told to, it goes on doing so. With -DLIBRARY it is a library, and with -DCALLER its
 * program. */
#include <sys/mman.h>

#include "capture/truth.h"

void touch_exported(volatile char *pages);

#ifndef CALLER
INLINE void touch_inner(volatile char *page)
{
    *page = 1;
}

INLINE void touch_outer(volatile char *pages)
{
    touch_inner(pages);
    touch_inner(pages + PAGE);
}

FRAME static void touch_hidden(volatile char *pages)
{
    touch_outer(pages);
    pages[2 * PAGE] = 1;
}

/* The instruction after its call belongs to the caller's next line. */
INLINE void touch_by_call(volatile char *pages)
{
    touch_hidden(pages);
}

FRAME void touch_exported(volatile char *pages)
{
    touch_by_call(pages);
    touch_outer(pages + 3 * PAGE);
}
#endif

#ifndef LIBRARY
/* The instruction after its call belongs to another function, or to none. */
FRAME __attribute__((noreturn)) static void touch_and_exit(long rounds)
{
    for (; rounds > 0; rounds--) {
        char *pages = mmap(NULL, 5 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        touch_exported(pages);
        munmap(pages, 5 * PAGE);
        usleep(20000);
    }
    _exit(0);
}

int main(int argc, char **argv __attribute__((unused)))
{
    touch_and_exit(argc > 1 ? 100000 : 5);
}
#endif
