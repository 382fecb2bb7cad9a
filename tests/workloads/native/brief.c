/* brief MILLISECONDS [wait]: spins for that long, after a line of input if told to wait. -DWORK=NAME names
 * the busy function. */
#include "capture/truth.h"

#ifndef WORK
#define WORK brief_work
#endif

static volatile long sink;

INLINE void inlined_step(void)
{
    for (int i = 0; i < 100000; i++)
        sink += i; /* the busy line */
}

FRAME static void WORK(long cpu_ns)
{
    for (long end_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) + cpu_ns;
         clock_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns;)
        inlined_step(); /* the calling line */
}

int main(int argc, char **argv)
{
    if (argc > 2)
        wait_for_go();
    WORK(strtol(argv[1], NULL, 10) * MS);
    return 0;
}
