/* What the workloads of known profile share: clocks, spinning, and checked calls.
 *
 * Each prints what it measured of itself as one JSON object on its last line, so that a test compares hearth
 * with what happened on this machine, however busy it was.
 */
#pragma once

#include <err.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

/* A function that keeps its name and its own frame. The build turns tail calls off. */
#ifdef __clang__
#define FRAME __attribute__((noinline))
#else
#define FRAME __attribute__((noipa))
#endif
#define INLINE static inline __attribute__((always_inline))
#define MS 1000000L
#define PAGE 4096L

INLINE long must(long result, const char *what)
{
    if (result < 0)
        err(1, "%s", what);
    return result;
}
#define MUST(call) must((long)(call), #call)

INLINE long clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000 * MS + now.tv_nsec;
}

/* Burns this much of the thread's CPU time in the caller's own frame, and returns what it really took. */
INLINE long spin(long cpu_ns)
{
    long start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID), spent_ns;
    do {
        for (volatile int i = 0; i < 50000; i++) {
        }
        spent_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
    } while (spent_ns < cpu_ns);
    return spent_ns;
}

/* CPU time as a timer sees it. A guest's clock runs on while its emulator is held up, but the guest gets one
 * tick for all of that. So no step of the work counts for more than a tick of the rate that guests use. */
struct sampled_time {
    long clock_ns, spent_ns;
};

#define GUEST_TICK_NS (5 * MS)

/* Call it before each step of the work, on a struct that began as zeroes. */
INLINE long sampled_ns(struct sampled_time *time)
{
    long now_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID), step_ns = time->clock_ns ? now_ns - time->clock_ns : 0;
    time->clock_ns = now_ns;
    return time->spent_ns += step_ns < GUEST_TICK_NS ? step_ns : GUEST_TICK_NS;
}

/* As spin, for a test that needs the samples of that much time. A step must be shorter than a tick, so it
 * stores nothing: QEMU's stores are far slower on a page that once held code. */
INLINE long work_sampled(long cpu_ns)
{
    struct sampled_time time = {0, 0};
    while (sampled_ns(&time) < cpu_ns) {
        for (int i = 0; i < 125000; i++)
            __asm__ volatile("");
    }
    return time.spent_ns;
}

INLINE void nap(long duration_ns)
{
    struct timespec duration = {duration_ns / (1000 * MS), duration_ns % (1000 * MS)};
    MUST(nanosleep(&duration, NULL));
}

/* Says "ready", then waits for a line or the end of the input. */
INLINE void wait_for_go(void)
{
    puts("ready");
    fflush(stdout);
    for (char byte = 0; byte != '\n' && read(STDIN_FILENO, &byte, 1) == 1;) {
    }
}

/* Keeps the thread on one of the CPUs that the process started with, counting round and round. */
INLINE void pin(const cpu_set_t *allowed, int index)
{
    cpu_set_t one;
    int cpu = -1;
    for (int left = index % CPU_COUNT(allowed); left >= 0; left -= CPU_ISSET(cpu, allowed) != 0)
        cpu++;
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    MUST(sched_setaffinity(0, sizeof one, &one));
}

/* The kernel's own account of the calling thread so far. */
struct account {
    long elapsed_ns, cpu_ns, runq_ns, voluntary, involuntary;
};

INLINE struct account account_now(void)
{
    struct account now = {0};
    struct rusage usage;
    FILE *file = fopen("/proc/thread-self/schedstat", "r");
    if (!file || fscanf(file, "%*d %ld", &now.runq_ns) != 1)
        err(1, "schedstat");
    fclose(file);
    MUST(getrusage(RUSAGE_THREAD, &usage));
    now.elapsed_ns = clock_ns(CLOCK_MONOTONIC);
    now.cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    now.voluntary = usage.ru_nvcsw;
    now.involuntary = usage.ru_nivcsw;
    return now;
}

INLINE struct account account_since(struct account start)
{
    struct account now = account_now();
    return (struct account){now.elapsed_ns - start.elapsed_ns, now.cpu_ns - start.cpu_ns,
                            now.runq_ns - start.runq_ns, now.voluntary - start.voluntary,
                            now.involuntary - start.involuntary};
}

/* Prints `"name": {...}, ` in microseconds, the unit of folded text. */
INLINE void print_account(const char *name, struct account spent)
{
    printf("\"%s\": {\"elapsed_us\": %ld, \"cpu_us\": %ld, \"runq_us\": %ld, \"blocked_us\": %ld, "
           "\"voluntary\": %ld, \"involuntary\": %ld}, ",
           name, spent.elapsed_ns / 1000, spent.cpu_ns / 1000, spent.runq_ns / 1000,
           (spent.elapsed_ns - spent.cpu_ns - spent.runq_ns) / 1000, spent.voluntary, spent.involuntary);
}

/* Closes the JSON object, whose every member so far ends in a comma. */
INLINE void end_truth(void)
{
    printf("\"pid\": %d}\n", getpid());
    fflush(stdout);
}
