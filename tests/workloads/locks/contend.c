/* Threads that wait for locks, and measure for how long each holder made them wait.
 *
 *     contend SCENE KIND [FILE]
 *
 * In each round a holder takes the lock, lets the waiters queue up, does its work and releases. The waiters
 * then pass the lock on. A holder's `least_us` is the waiting from the moment that all were seen asleep, and
 * its `most_us` from the moment that it had the lock, so the truth is between them under any load. */
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "capture/truth.h"

#define WAITERS 6

pthread_mutex_t accounts_lock, journal_lock;
pthread_rwlock_t catalog_lock;

static struct shared {
    pthread_mutex_t mutex;
    sem_t start[WAITERS], done;
    atomic_int queued[WAITERS]; /* the thread's ID while it is about to wait, or waits */
    atomic_long blocked_ns;
    atomic_bool is_over;
} * shared;

static const char *kind, *path;
static pthread_mutex_t *mutex = &accounts_lock;
static _Thread_local int file = -1;

static bool is(const char *name)
{
    return strncmp(kind, name, strlen(name)) == 0;
}

static void lock_file(int type)
{
    if (file < 0)
        file = (int)MUST(open(path, O_RDWR | O_CREAT, 0600));
    struct flock range = {.l_type = (short)type, .l_len = 10};
    if (is("flock"))
        MUST(flock(file, type == F_UNLCK ? LOCK_UN : LOCK_EX));
    else
        MUST(fcntl(file, is("ofd") ? F_OFD_SETLKW : F_SETLKW, &range));
}

static struct timespec after(long duration_ns)
{
    long end_ns = clock_ns(CLOCK_REALTIME) + duration_ns;
    return (struct timespec){end_ns / (1000 * MS), end_ns % (1000 * MS)};
}

static void take(bool reads)
{
    struct timespec end = after(1000000 * MS);
    if (path)
        lock_file(F_WRLCK);
    else if (is("rwlock"))
        (reads ? pthread_rwlock_rdlock : pthread_rwlock_wrlock)(&catalog_lock);
    else if (is("timed"))
        pthread_mutex_timedlock(mutex, &end);
    else
        pthread_mutex_lock(mutex);
}

static void release(void)
{
    if (path)
        lock_file(F_UNLCK);
    else if (is("rwlock"))
        pthread_rwlock_unlock(&catalog_lock);
    else
        pthread_mutex_unlock(mutex);
}

static void make_lock(void)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    if (is("recursive") || is("errorcheck"))
        pthread_mutexattr_settype(&attributes,
                                  is("recursive") ? PTHREAD_MUTEX_RECURSIVE : PTHREAD_MUTEX_ERRORCHECK);
    if (is("robust"))
        pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    if (is("inherit"))
        pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
    if (is("shared")) {
        pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
        mutex = &shared->mutex;
    }
    pthread_mutex_init(mutex, &attributes);
}

/* POSIX locks belong to processes. */
static void start(const char *name, void *(*function)(void *), long argument)
{
    char own_name[16];
    pthread_t thread;
    prctl(PR_GET_NAME, own_name);
    prctl(PR_SET_NAME, name);
    if (!is("posix") && !is("shared")) {
        pthread_create(&thread, NULL, function, (void *)argument);
    } else if (MUST(fork()) == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        function((void *)argument);
        _exit(0);
    }
    prctl(PR_SET_NAME, own_name);
}

static void await_sleep(atomic_int *tid)
{
    for (char state = 0; state != 'S'; nap(MS / 10)) {
        char name[64];
        snprintf(name, sizeof(name), "/proc/%d/stat", *tid);
        FILE *stat = fopen(name, "r");
        if (stat && fscanf(stat, "%*d %*s %c", &state) != 1)
            errx(1, "cannot read %s", name);
        if (stat)
            fclose(stat);
    }
}

static FRAME void post_entry(long index)
{
    struct account before = account_now();
    shared->queued[index] = gettid();
    take(is("rwlock-readers") && index > 0);
    shared->queued[index] = 0;
    struct account spent = account_since(before);
    shared->blocked_ns += spent.elapsed_ns - spent.cpu_ns - spent.runq_ns;
    release();
}

static void *poster(void *index)
{
    for (;;) {
        sem_wait(&shared->start[(long)index]);
        post_entry((long)index);
        sem_post(&shared->done);
    }
    return NULL;
}

struct held {
    long least_ns, most_ns;
};

static void queue_waiters(void)
{
    for (int i = 0; i < WAITERS; i++)
        sem_post(&shared->start[i]);
    for (int i = 0; i < WAITERS; i++)
        await_sleep(&shared->queued[i]);
}

INLINE void hold(struct held *held, void (*work)(long), long duration_ns)
{
    take(false);
    long taken_ns = clock_ns(CLOCK_MONOTONIC);
    queue_waiters();
    long queued_ns = clock_ns(CLOCK_MONOTONIC);
    work(duration_ns);
    held->least_ns += WAITERS * (clock_ns(CLOCK_MONOTONIC) - queued_ns);
    release();
    held->most_ns += WAITERS * (clock_ns(CLOCK_MONOTONIC) - taken_ns);
    for (int i = 0; i < WAITERS; i++)
        sem_wait(&shared->done);
}

static long computed_ns, slept_ns;

static void sleep_for(long duration_ns)
{
    nap(duration_ns);
    slept_ns += duration_ns;
}

static void compute_for(long duration_ns)
{
    computed_ns += spin(duration_ns);
}

static long synced_ns;

/* In the working folder. */
static void sync_for(long duration_ns)
{
    int fd = (int)MUST(open("journal", O_WRONLY | O_CREAT, 0600));
    for (struct account before = account_now(), spent = {0}; spent.elapsed_ns < duration_ns;) {
        synced_ns -= spent.elapsed_ns - spent.cpu_ns - spent.runq_ns;
        MUST(write(fd, "entry", 5));
        MUST(fsync(fd));
        spent = account_since(before);
        synced_ns += spent.elapsed_ns - spent.cpu_ns - spent.runq_ns;
    }
    close(fd);
}

static sem_t journal_wanted;
static atomic_int journal_is_held, auditor_tid;

static void *archiver(void *unused)
{
    for (;;) {
        sem_wait(&journal_wanted);
        pthread_mutex_lock(&journal_lock);
        journal_is_held = true;
        await_sleep(&auditor_tid);
        sleep_for(100 * MS);
        pthread_mutex_unlock(&journal_lock);
    }
    return unused;
}

static void write_journal(long unused)
{
    (void)unused;
    sem_post(&journal_wanted);
    while (!journal_is_held)
        nap(MS / 10);
    auditor_tid = gettid();
    pthread_mutex_lock(&journal_lock);
    auditor_tid = journal_is_held = 0;
    pthread_mutex_unlock(&journal_lock);
}

static struct held audits, reviews;

static FRAME void audit(void (*work)(long), long duration_ns)
{
    hold(&audits, work, duration_ns);
}

static FRAME void *review(void *unused)
{
    prctl(PR_SET_NAME, "reviewer");
    hold(&reviews, sleep_for, 30 * MS);
    return unused;
}

/* It is recorded from the moment that it says "ready", with the lock held and its waiters asleep. */
static FRAME void hold_for_ever(void)
{
    take(false);
    queue_waiters();
    wait_for_go();
}

static void *lock_in_other_order(void *unused)
{
    pthread_mutex_lock(&journal_lock);
    shared->queued[0] = gettid();
    take(false);
    return unused;
}

static FRAME void deadlock(void)
{
    take(false);
    start("archiver", lock_in_other_order, 0);
    await_sleep(&shared->queued[0]);
    puts("ready");
    fflush(stdout);
    pthread_mutex_lock(&journal_lock);
}

static FRAME void *give_up(void *unused)
{
    struct timespec end = after(50 * MS);
    pthread_mutex_timedlock(mutex, &end);
    sem_post(&shared->done);
    return unused;
}

static pthread_barrier_t barrier;

static void *idle(void *way)
{
    static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
    pthread_mutex_t own = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&own);
    for (;;) {
        struct timespec end = after(3 * MS);
        if ((long)way == 0)
            pthread_cond_timedwait(&condition, &own, &end);
        else if ((long)way == 1)
            sem_timedwait(&shared->done, &end);
        else if ((long)way == 2)
            pthread_cond_wait(&(pthread_cond_t)PTHREAD_COND_INITIALIZER, &own);
        else
            pthread_barrier_wait(&barrier);
    }
    return NULL;
}

static void *nap_briefly(void *unused)
{
    nap(5 * MS);
    return unused;
}

/* A barrier of two expects the value of a contended mutex in its second round. */
static void wait_for_no_lock(void)
{
    pthread_barrier_init(&barrier, NULL, 2);
    for (long way = 0; way < 4; way++)
        start("idler", idle, way);
    wait_for_go();
    for (int round = 0; round < 20; round++) {
        pthread_t thread;
        pthread_create(&thread, NULL, nap_briefly, NULL);
        pthread_join(thread, NULL);
        pthread_barrier_wait(&barrier);
    }
}

static atomic_int storm_waiters;

/* The reviewer's least is for the waiters that it saw as it took the lock, of which some may yet be awake. */
static void *hammer(void *is_poster)
{
    while (!shared->is_over) {
        struct account before = account_now();
        storm_waiters++;
        take(false);
        long waiters = --storm_waiters;
        struct account spent = account_since(before);
        shared->blocked_ns += spent.elapsed_ns - spent.cpu_ns - spent.runq_ns;
        nap(is_poster ? 1 : MS / 2);
        reviews.least_ns += is_poster ? 0 : waiters * MS / 2;
        release();
    }
    sem_post(&shared->done);
    return NULL;
}

static void storm(long duration_ns)
{
    for (long i = 0; i < WAITERS; i++)
        start(i ? "poster" : "reviewer", hammer, i);
    nap(duration_ns);
    shared->is_over = true;
    for (int i = 0; i < WAITERS; i++)
        sem_wait(&shared->done);
}

static void play_round(const char *scene)
{
    pthread_t thread;
    if (strcmp(scene, "computes") == 0)
        audit(compute_for, 60 * MS);
    else if (strcmp(scene, "syncs") == 0)
        audit(sync_for, 60 * MS);
    else if (strcmp(scene, "chain") == 0)
        audit(write_journal, 0);
    else
        audit(sleep_for, 90 * MS);
    if (strcmp(scene, "two") == 0 && pthread_create(&thread, NULL, review, NULL) == 0)
        pthread_join(thread, NULL);
}

static void play(const char *scene)
{
    if (strcmp(scene, "idle") == 0) {
        wait_for_no_lock();
    } else if (strcmp(scene, "stuck") == 0) {
        hold_for_ever();
        release();
        for (int i = 0; i < WAITERS; i++)
            sem_wait(&shared->done);
    } else if (strcmp(scene, "deadlock") == 0) {
        deadlock();
    } else if (strcmp(scene, "timeout") == 0) {
        take(false);
        wait_for_go();
        start("poster", give_up, 0);
        sem_wait(&shared->done);
        wait_for_go();
    } else if (strcmp(scene, "storm") == 0) {
        storm(1500 * MS);
    } else {
        for (int round = 0; round < 3; round++)
            play_round(scene);
    }
}

int main(int count, char **arguments)
{
    if (count < 3)
        errx(2, "usage: contend SCENE KIND [FILE]");
    kind = arguments[2];
    path = arguments[3];
    shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    for (int i = 0; i < WAITERS; i++)
        sem_init(&shared->start[i], true, 0);
    sem_init(&shared->done, true, 0);
    sem_init(&journal_wanted, false, 0);
    make_lock();
    for (long i = 0; i < WAITERS; i++)
        start("poster", poster, i);
    if (strcmp(arguments[1], "chain") == 0)
        start("archiver", archiver, 0);
    prctl(PR_SET_NAME, "auditor");
    play(arguments[1]);
    printf("{\"auditor\": [%ld, %ld], \"reviewer\": [%ld, %ld], \"blocked_us\": %ld, \"computed_us\": %ld, "
           "\"slept_us\": %ld, \"synced_us\": %ld, \"waiters\": %d, ",
           audits.least_ns / 1000, audits.most_ns / 1000, reviews.least_ns / 1000, reviews.most_ns / 1000,
           shared->blocked_ns / 1000, computed_ns / 1000, slept_ns / 1000, synced_ns / 1000, WAITERS);
    end_truth();
}
