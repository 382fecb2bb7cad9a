/* Runs until it is killed: three quarters of its CPU time in hot(), called by outer(), and the rest in a
 * function whose name would retitle a terminal. It naps between rounds. */
#include <unistd.h>

#define SPIN(rounds) for (volatile long i = 0; i < (rounds); i++)

static void hostile(void) __asm__("\"odd\033]2;retitled\007\"");

static void hostile(void)
{
    SPIN(1000000);
}

static void hot(void)
{
    SPIN(3000000);
}

static void outer(void)
{
    hot();
}

int main(void)
{
    for (;;) {
        outer();
        hostile();
        usleep(1000);
    }
}
