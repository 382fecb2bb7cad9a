/* Spends nine tenths of its time on one marked line and the rest on another, and then sleeps.
 * It counts the changes of its CPU clock, so that a pause of the machine does not shorten the work. */
#include <stdlib.h>
#include <time.h>

static volatile unsigned long sink = 3;

static inline __attribute__((always_inline)) void round_off(long steps)
{
    // clang-format off
    for (long i = 0; i < steps; i++) sink = sink * sink + 1; /* WARM */
}

__attribute__((noinline)) static void settle(long steps)
{
    for (long i = 0; i < 9 * steps; i++) sink = sink * sink + 1; /* HOT */
    // clang-format on
    round_off(steps); /* CALLS */
}

int main(int argc, char **argv)
{
    long milliseconds = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
    for (long step = 0, last = 0; milliseconds > 0; step++) {
        settle(2000 + step * 37 % 2001);
        long now = clock() / (CLOCKS_PER_SEC / 1000);
        milliseconds -= now != last;
        last = now;
    }
    for (int i = 0; i < 5; i++)
        nanosleep(&(struct timespec){.tv_nsec = 10000000}, NULL); /* ASLEEP */
    return 0;
}
