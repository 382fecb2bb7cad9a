/* spinner [--wait] MILLISECONDS [COMMAND]...: spins in the function that -DSPIN names, then execs COMMAND.
 *
 * Builds that differ only in SPIN have the same code at the same addresses, so a stale name shows.
 */
#include "truth.h"

#ifndef SPIN
#define SPIN spin_here
#endif

FRAME void SPIN(long cpu_ns)
{
    work_sampled(cpu_ns);
}

int main(int argc, char **argv)
{
    if (argc < 2)
        errx(2, "usage: spinner [--wait] MILLISECONDS [COMMAND]...");
    if (strcmp(argv[1], "--wait") == 0) {
        wait_for_go();
        argv++;
    }
    SPIN(atol(argv[1]) * MS);
    if (argv[2])
        MUST(execvp(argv[2], argv + 2));
}
