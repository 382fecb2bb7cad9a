/* costs switch|handover|syscall COUNT: times context switches (a ping-pong through pipes between two threads
 * on one CPU), the same through a mutex, or empty system calls, after a line of input. The figure is that of
 * the median batch, so a moment's disturbance of the machine is not in it.
 */
#include "truth.h"

#include <limits.h>
#include <pthread.h>

#define BATCHES 50

static int there[2], back[2];

FRAME void *pong(void *unused)
{
    for (char byte; read(there[0], &byte, 1) == 1;)
        MUST(write(back[1], &byte, 1));
    return unused;
}

FRAME void ping(long switches)
{
    char byte = 0;
    for (long i = 0; i < switches; i += 2) {
        MUST(write(there[1], &byte, 1));
        MUST(read(back[0], &byte, 1));
    }
}

static pthread_mutex_t baton;

FRAME void hand_over(long count)
{
    for (long i = 0; i < count; i += 2) {
        pthread_mutex_unlock(&baton);
        pthread_mutex_lock(&baton);
    }
}

static void *hand_back(void *unused)
{
    pthread_mutex_lock(&baton);
    hand_over(LONG_MAX - 1);
    return unused;
}

/* Such a mutex goes straight to its waiter, and such threads never preempt each other. */
static void begin_handovers(void)
{
    pthread_t thread;
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
    pthread_mutex_init(&baton, &attributes);
    pthread_mutex_lock(&baton);
    MUST(sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){1}));
    pthread_create(&thread, NULL, hand_back, NULL);
    sched_yield();
}

FRAME void call(long count)
{
    for (long i = 0; i < count; i++)
        getppid();
}

static int compare(const void *left, const void *right)
{
    return (*(const long *)left > *(const long *)right) - (*(const long *)left < *(const long *)right);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: costs switch|handover|syscall COUNT");
    long count = atol(argv[2]);
    cpu_set_t allowed;
    pthread_t thread;
    MUST(sched_getaffinity(0, sizeof allowed, &allowed));
    pin(&allowed, 0);
    MUST(pipe(there));
    MUST(pipe(back));
    pthread_create(&thread, NULL, pong, NULL);
    void (*work)(long) = strcmp(argv[1], "switch") == 0     ? ping
                         : strcmp(argv[1], "handover") == 0 ? hand_over
                                                            : call;
    if (work == hand_over)
        begin_handovers();
    wait_for_go();

    struct account start = account_now();
    long batch_ns[BATCHES];
    for (int i = 0; i < BATCHES; i++) {
        batch_ns[i] = -clock_ns(CLOCK_PROCESS_CPUTIME_ID);
        work(count / BATCHES);
        batch_ns[i] += clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    }
    qsort(batch_ns, BATCHES, sizeof(*batch_ns), compare);
    struct account spent = account_since(start);
    long median_ns = batch_ns[BATCHES / 2];
    printf("{\"each_ns\": %.2f, ", (double)median_ns * BATCHES / count);
    print_account("caller", spent);
    end_truth();
}
