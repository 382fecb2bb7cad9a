/* Calls of every shape, a known number of times. Each round prints what it measured of `inner` and `outer`,
 * from inside and from outside: the true time lies between.
 *
 *     calls          one round
 *     calls wait     a round for each line of input
 *     calls fork     the same, in a child that is started by the first line
 *     calls cost N   N empty calls; prints the nanoseconds that one takes */
#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#if defined(__clang__)
#define SEPARATE __attribute__((noinline))
#else
#define SEPARATE __attribute__((noipa))
#endif

enum {
    MS = 1000000,
    THREADS = 4
};

static volatile long sink;
static long inner_inside, inner_outside, outer_inside, outer_outside, longest_inside, longest_outside;
static jmp_buf escape;

static long now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

SEPARATE void inner(long duration)
{
    long start = now(), end;
    while ((end = now()) - start < duration)
        continue;
    inner_inside += end - start;
    longest_inside = end - start > longest_inside ? end - start : longest_inside;
}

static void call_inner(long duration)
{
    long start = now();
    inner(duration);
    long took = now() - start;
    inner_outside += took;
    longest_outside = took > longest_outside ? took : longest_outside;
}

SEPARATE void outer(void)
{
    long start = now();
    for (int i = 0; i < 3; i++)
        call_inner(2L * MS);
    for (long rest = now(); now() - rest < 2L * MS;)
        continue;
    outer_inside += now() - start;
}

SEPARATE long fibonacci(int n)
{
    long sum = n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
    return sink = sum;
}

SEPARATE void pong(int depth);

SEPARATE void ping(int depth)
{
    if (depth)
        pong(depth - 1);
    sink++;
}

SEPARATE void pong(int depth)
{
    ping(depth);
    sink++;
}

SEPARATE void empty(void)
{
    __asm__ volatile("");
}

SEPARATE void tail_callee(void)
{
    usleep(1000);
    sink++;
}

SEPARATE void tail_caller(void)
{
    sink++;
    tail_callee();
}

/* It ends in a jump into the C library. */
SEPARATE int nap(void)
{
    return usleep(1000);
}

/* Its first instruction is the head of its loop. */
SEPARATE void count_down(volatile int *left)
{
    while (--*left)
        continue;
}

SEPARATE void jumper(void)
{
    longjmp(escape, 1);
}

SEPARATE void after_jump(void)
{
    empty();
    sink++;
}

SEPARATE void *worker(void *unused)
{
    for (int i = 0; i < 500; i++)
        empty();
    return unused;
}

static void leave_by_jump(void)
{
    if (!setjmp(escape))
        jumper();
    after_jump();
    sink++;
}

static void play_round(void)
{
    for (int i = 0; i < 20; i++) {
        long start = now();
        outer();
        outer_outside += now() - start;
    }
    call_inner(30L * MS);
    fibonacci(12);
    ping(200);
    for (int i = 0; i < 5; i++) {
        tail_caller();
        nap();
        count_down(&(int){100});
        leave_by_jump();
    }
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, worker, NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    printf("{\"inner\": [%ld, %ld], \"outer\": [%ld, %ld], \"longest\": [%ld, %ld]}\n", inner_inside,
           inner_outside, outer_inside, outer_outside, longest_inside, longest_outside);
}

static void print_cost(long calls)
{
    long start = now();
    for (long i = 0; i < calls; i++)
        after_jump();
    printf("%.1f\n", (double)(now() - start) / (double)calls);
}

int main(int argc, char **argv)
{
    char line[16];
    setlinebuf(stdout);
    if (argc == 1) {
        play_round();
    } else if (strcmp(argv[1], "cost") == 0) {
        print_cost(strtol(argv[2], NULL, 10));
    } else {
        puts("ready");
        if (strcmp(argv[1], "fork") == 0 && fgets(line, sizeof(line), stdin) && fork() != 0)
            return wait(NULL) < 0;
        while (fgets(line, sizeof(line), stdin))
            play_round();
    }
    return 0;
}
