/* A server with 200 idle pool threads, each of which waits longer than its one busy thread ever stalls. */
#include "truth.h"

#include <pthread.h>

enum {
    POOL = 200,
    STALLS = 5
};

FRAME void *await_work(void *unused)
{
    for (int i = 0; i < 3; i++)
        nap(300 * MS);
    return unused;
}

FRAME void stall(void)
{
    nap(80 * MS);
}

int main(void)
{
    pthread_t pool[POOL];
    for (int i = 0; i < POOL; i++)
        pthread_create(&pool[i], NULL, await_work, NULL);
    /* By now the pool's waits have filled the list of the longest. */
    nap(500 * MS);
    for (int i = 0; i < STALLS; i++)
        stall();
    for (int i = 0; i < POOL; i++)
        pthread_join(pool[i], NULL);
}
