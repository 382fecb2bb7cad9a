/* relays COUNT MILLISECONDS: in each of COUNT relays, a process forks its successor and exits, over and over.
 * After a line of input, the last of each spins. */
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "truth.h"

static volatile int *is_over;

FRAME void last_leg(long cpu_ns)
{
    spin(cpu_ns);
}

static void run_relay(long cpu_ns)
{
    while (!*is_over) {
        if (fork() > 0)
            _exit(0);
    }
    last_leg(cpu_ns);
    _exit(0);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: relays COUNT MILLISECONDS");
    is_over = mmap(NULL, sizeof(*is_over), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    MUST(prctl(PR_SET_CHILD_SUBREAPER, 1));
    signal(SIGCHLD, SIG_IGN);
    for (int i = 0; i < atoi(argv[1]); i++) {
        if (fork() == 0)
            run_relay(atol(argv[2]) * MS);
    }
    wait_for_go();
    *is_over = 1;
    /* With SIGCHLD ignored, this returns once there are no children. */
    wait(NULL);
}
