/* uneven KIND [FILE]: on "go", very many small occurrences, and a few that carry much of the weight.
 * It says "done" and waits for another line. Whatever is no part of that work is under stand_by().
 *
 * sends, waits, faults, connects, disk FILE
 * minute FILE   some of each of those in every second, for a minute
 * pool     many threads on one CPU, whose every wait has a stack of its own
 * naps     four threads take naps until it is killed
 * relays   connects, accepts and splices at an even pace until it is killed
 * storm    faults until it is killed
 */
#include "capture/truth.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/mman.h>

enum {
    ROUNDS = 15,
    LARGE_BYTES = 4 << 20,
    HUGE_PAGE = 2 << 20,
    NAPPERS = 4,
    NAP_ROUNDS = 4,
    POOL_THREADS = 600,
    POOL_NAPS = 25,
};

static char buffer[LARGE_BYTES] __attribute__((aligned(PAGE)));

/* Its starter waits once, for the last of them. A short wait for each would be left to chance, and might
 * stand for a hundred of the threads' own. */
static struct {
    void *(*work)(void *);
    atomic_int unfinished;
    sem_t finished;
} team;

FRAME void stand_by(sem_t *finished)
{
    if (finished)
        MUST(sem_wait(finished));
    else
        wait_for_go();
}

static void *work_in_team(void *argument)
{
    team.work(argument);
    if (--team.unfinished == 0)
        MUST(sem_post(&team.finished));
    return NULL;
}

static void start_team(void *(*work)(void *), int count, long first_argument)
{
    team.work = work;
    team.unfinished = count;
    MUST(sem_init(&team.finished, 0, 0));
    pthread_t thread;
    for (long i = 0; i < count; i++)
        pthread_create(&thread, NULL, work_in_team, (void *)(first_argument + i));
}

static void run_threads(void *(*work)(void *), int count)
{
    start_team(work, count, 0);
    stand_by(&team.finished);
}

static int listen_on_loopback(struct sockaddr_in *address)
{
    *address = (struct sockaddr_in){AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof(*address);
    int listener = MUST(socket(AF_INET, SOCK_STREAM, 0));
    MUST(bind(listener, (void *)address, size));
    MUST(listen(listener, 16));
    MUST(getsockname(listener, (void *)address, &size));
    return listener;
}

static int connect_to(const struct sockaddr_in *address)
{
    int fd = MUST(socket(AF_INET, SOCK_STREAM, 0));
    MUST(connect(fd, (const void *)address, sizeof(*address)));
    return fd;
}

FRAME void write_small(int fd, long bytes, int count)
{
    while (count--)
        MUST(write(fd, buffer, bytes));
}

FRAME void write_large(int fd)
{
    MUST(write(fd, buffer, LARGE_BYTES));
}

FRAME void *read_all(void *fd)
{
    static char bytes[1 << 20];
    while (read((int)(long)fd, bytes, sizeof(bytes)) > 0) {
    }
    return NULL;
}

static void send_unevenly(void)
{
    struct sockaddr_in address;
    int listener = listen_on_loopback(&address), fd = connect_to(&address);
    start_team(read_all, 1, MUST(accept(listener, NULL, NULL)));
    for (int round = 0; round < ROUNDS; round++) {
        write_small(fd, 100, 5000);
        write_large(fd);
    }
    close(fd);
    stand_by(&team.finished);
}

static void write_unevenly(const char *path)
{
    int fd = MUST(open(path, O_WRONLY | O_CREAT | O_DIRECT, 0600));
    for (int round = 0; round < ROUNDS; round++) {
        MUST(lseek(fd, 0, SEEK_SET));
        write_small(fd, PAGE, 1000);
        write_large(fd);
    }
}

FRAME void connect_often(int listener, const struct sockaddr_in *address, int count)
{
    while (count--) {
        int fd = connect_to(address);
        MUST(setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger)));
        close(MUST(accept(listener, NULL, NULL)));
        close(fd);
    }
}

FRAME void connect_rarely(int listener, const struct sockaddr_in *address)
{
    connect_often(listener, address, 1000);
}

static void connect_unevenly(void)
{
    struct sockaddr_in address;
    int listener = listen_on_loopback(&address);
    connect_often(listener, &address, 4000);
    connect_rarely(listener, &address);
}

FRAME void splice_in(int fd, const int *pipe_ends)
{
    MUST(splice(fd, NULL, pipe_ends[1], NULL, 1000, 0));
    MUST(read(pipe_ends[0], buffer, 1000));
}

static void relay_for_ever(void)
{
    struct sockaddr_in address;
    int listener = listen_on_loopback(&address), there = connect_to(&address);
    int here = MUST(accept(listener, NULL, NULL)), pipe_ends[2];
    MUST(pipe(pipe_ends));
    for (;;) {
        connect_often(listener, &address, 1);
        write_small(there, 1000, 1);
        splice_in(here, pipe_ends);
        nap(MS / 2);
    }
}

FRAME void nap_briefly(void)
{
    for (int i = 0; i < 200; i++)
        nap(MS / 4);
}

FRAME void nap_long(void)
{
    nap(60 * MS);
}

FRAME void *nap_unevenly(void *unused)
{
    for (int round = 0; round < NAP_ROUNDS; round++) {
        nap_briefly();
        nap_long();
    }
    return unused;
}

FRAME void *nap_for_ever(void *unused)
{
    for (;;)
        nap(5 * MS);
    return unused;
}

INLINE void touch(long bytes, long step, int advice)
{
    char *pages = mmap(NULL, bytes + step, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(pages, bytes + step, advice);
    for (long at = -(long)pages & (step - 1), end = at + bytes; at < end; at += step)
        ((volatile char *)pages)[at] = 1;
    munmap(pages, bytes + step);
}

FRAME void touch_small(void)
{
    touch(2000 * PAGE, PAGE, MADV_NOHUGEPAGE);
}

FRAME void touch_huge(void)
{
    touch(3L * HUGE_PAGE, HUGE_PAGE, MADV_HUGEPAGE);
}

FRAME void turn_left(long path);
FRAME void turn_right(long path);

INLINE void follow(long path)
{
    if (path == 1)
        nap(20 * MS);
    else
        (path & 1 ? turn_left : turn_right)(path >> 1);
}

FRAME void turn_left(long path)
{
    follow(path);
}

FRAME void turn_right(long path)
{
    follow(path);
}

FRAME void *nap_in_new_places(void *number)
{
    for (int i = 0; i < POOL_NAPS; i++)
        follow(1 << 15 | ((long)number * POOL_NAPS + i));
    return NULL;
}

static void do_all_for_a_minute(const char *path)
{
    struct sockaddr_in address;
    int listener = listen_on_loopback(&address), socket = connect_to(&address);
    int file = MUST(open(path, O_WRONLY | O_CREAT | O_DIRECT, 0600));
    start_team(read_all, 1, MUST(accept(listener, NULL, NULL)));
    for (long end_ns = clock_ns(CLOCK_MONOTONIC) + 60000 * MS; clock_ns(CLOCK_MONOTONIC) < end_ns;) {
        for (int turn = 0; turn < 5; turn++) {
            write_small(socket, 100, 400);
            write_small(file, PAGE, 100);
            connect_often(listener, &address, 20);
            nap_briefly();
            nap_long();
        }
        write_large(socket);
        write_large(file);
        MUST(lseek(file, 0, SEEK_SET));
        touch_small();
        touch_huge();
        for (int turn = 0; turn < 5; turn++)
            nap_long();
    }
    close(socket);
    stand_by(&team.finished);
}

static void keep_to_first_cpu(void)
{
    cpu_set_t allowed;
    MUST(sched_getaffinity(0, sizeof(allowed), &allowed));
    pin(&allowed, 0);
}

int main(int argc, char **argv)
{
    const char *kind = argc > 1 ? argv[1] : "";
    memset(buffer, 1, sizeof(buffer));
    if (strcmp(kind, "pool") == 0 || strcmp(kind, "storm") == 0)
        keep_to_first_cpu();
    stand_by(NULL);
    if (strcmp(kind, "sends") == 0)
        send_unevenly();
    else if (strcmp(kind, "disk") == 0)
        write_unevenly(argv[2]);
    else if (strcmp(kind, "minute") == 0)
        do_all_for_a_minute(argv[2]);
    else if (strcmp(kind, "connects") == 0)
        connect_unevenly();
    else if (strcmp(kind, "waits") == 0)
        run_threads(nap_unevenly, NAPPERS);
    else if (strcmp(kind, "relays") == 0)
        relay_for_ever();
    else if (strcmp(kind, "naps") == 0)
        run_threads(nap_for_ever, NAPPERS);
    else if (strcmp(kind, "pool") == 0)
        run_threads(nap_in_new_places, POOL_THREADS);
    for (int round = 0; strcmp(kind, "storm") == 0 || (strcmp(kind, "faults") == 0 && round < ROUNDS);
         round++) {
        touch_small();
        touch_huge();
    }
    puts("done");
    stand_by(NULL);
    return 0;
}
