/* A program that embeds Python, and runs it with its own arguments. It has a pool's idle thread besides. */
#include <pthread.h>

int Py_BytesMain(int argc, char **argv);

static void *wait_for_work(void *unused)
{
    pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_cond_t has_work = PTHREAD_COND_INITIALIZER;
    pthread_mutex_lock(&lock);
    while (pthread_cond_wait(&has_work, &lock) == 0)
        continue;
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t pool;
    return pthread_create(&pool, NULL, wait_for_work, NULL) || Py_BytesMain(argc, argv);
}
