/* Each of four threads makes one slow call of serve among thousands of fast ones, and prints what it measured
 * of it. With an argument, they and many more then take more naps than a timeline has room for. */
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define FUNCTION __attribute__((noipa))
#define MS 1000000LL

enum {
    FAST_CALLS = 1000,
    SLOW_MS = 200,
    SHORT_NAPS = 400,
    CROWD_THREADS = 150,
    CROWD_NAPS = 1000,
};

struct request {
    const char *thread;
    void (*work)(void);
    long long inside_ns[2];
};

static pthread_mutex_t ledger = PTHREAD_MUTEX_INITIALIZER;
static sem_t held, wanted, done;
static volatile long steps;
static int crowd_naps;

static long long read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000 * MS + now.tv_nsec;
}

FUNCTION static void nap(void)
{
    usleep(SLOW_MS * 1000);
    steps++;
}

FUNCTION static void compute(void)
{
    long long end_ns = read_clock(CLOCK_THREAD_CPUTIME_ID) + SLOW_MS * MS;
    while (read_clock(CLOCK_THREAD_CPUTIME_ID) < end_ns) {
        for (int i = 0; i < 100000; i++)
            steps++;
    }
}

FUNCTION static void post(void)
{
    sem_post(&wanted);
    pthread_mutex_lock(&ledger);
    pthread_mutex_unlock(&ledger);
    steps++;
}

FUNCTION static void dribble(void)
{
    for (int i = 0; i < SHORT_NAPS; i++)
        usleep(SLOW_MS * 1000 / SHORT_NAPS);
}

FUNCTION static void *audit(void *unused)
{
    pthread_setname_np(pthread_self(), "auditor");
    pthread_mutex_lock(&ledger);
    sem_post(&held);
    sem_wait(&wanted);
    usleep(SLOW_MS * 1000);
    pthread_mutex_unlock(&ledger);
    return unused;
}

FUNCTION static void serve(struct request *request)
{
    if (!request)
        return;
    request->inside_ns[0] = read_clock(CLOCK_REALTIME);
    request->work();
    request->inside_ns[1] = read_clock(CLOCK_REALTIME);
}

static void serve_fast(void)
{
    for (int i = 0; i < FAST_CALLS; i++)
        serve(NULL);
}

static void *join_crowd(void *unused)
{
    for (int i = 0; i < crowd_naps; i++)
        usleep(1200);
    return unused;
}

static void *work(void *data)
{
    struct request *request = data;
    pthread_setname_np(pthread_self(), request->thread);
    serve_fast();
    long long before_ns = read_clock(CLOCK_REALTIME);
    serve(request);
    long long after_ns = read_clock(CLOCK_REALTIME);
    serve_fast();
    printf("{\"thread\": \"%s\", \"tid\": %d, \"start\": [%lld, %lld], \"end\": [%lld, %lld]}\n",
           request->thread, gettid(), before_ns, request->inside_ns[0], request->inside_ns[1], after_ns);
    sem_post(&done);
    return join_crowd(NULL);
}

int main(int argc, char **argv)
{
    crowd_naps = argc > 1 && *argv[1] ? CROWD_NAPS : 0;
    struct request requests[] = {
        {.thread = "sleeper", .work = nap},
        {.thread = "computer", .work = compute},
        {.thread = "poster", .work = post},
        {.thread = "dribbler", .work = dribble},
    };
    pthread_t threads[5 + CROWD_THREADS];
    int count = crowd_naps ? 5 + CROWD_THREADS : 5;
    sem_init(&done, 0, 0);
    sem_init(&held, 0, 0);
    sem_init(&wanted, 0, 0);
    pthread_create(&threads[4], NULL, audit, NULL);
    sem_wait(&held);
    for (int i = 0; i < 4; i++)
        pthread_create(&threads[i], NULL, work, &requests[i]);
    for (int i = 0; i < 4; i++)
        sem_wait(&done);
    for (int i = 5; i < count; i++)
        pthread_create(&threads[i], NULL, join_crowd, NULL);
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
