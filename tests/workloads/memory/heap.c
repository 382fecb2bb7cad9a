/* Takes and frees memory in known amounts. It prints `NAME BYTES` for what each function has taken, and
 * `NAME:held BYTES` for what that has not freed.
 *
 *     heap SCENE|ROUNDS [wait]     with `wait`, it prints "ready" and reads a line before the scene, and
 * again after
 */
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noinline, noclone))
#define PAGE 65536L
#define MIB (1L << 20)

static void *volatile last;

static void report(const char *name, long taken, long held)
{
    dprintf(STDOUT_FILENO, "%s %ld\n%s:held %ld\n", name, taken, name, held);
}

static void await_line(void)
{
    char byte;
    dprintf(STDOUT_FILENO, "ready\n");
    while (read(STDIN_FILENO, &byte, 1) == 1 && byte != '\n')
        continue;
}

APART static void leak_small(void)
{
    last = malloc(48);
}

APART static void churn_large(void)
{
    last = malloc(100000);
    free(last);
}

static void leak_and_churn(long rounds)
{
    for (long i = 0; i < rounds; i++) {
        leak_small();
        for (int j = 0; j < 3; j++)
            churn_large();
    }
    report("leak_small", 48 * rounds, 48 * rounds);
    report("churn_large", 300000 * rounds, 0);
}

static void *aligned_by_posix(size_t bytes)
{
    void *block;
    return posix_memalign(&block, bytes % 3 ? 16 : 256, bytes) ? NULL : block;
}

static void *volatile nothing;

/* Each keeps every other block. The sizes reach where allocators map memory for one block. */
#define WAY(name, expression)                                                                                \
    APART static void name(void)                                                                             \
    {                                                                                                        \
        long taken = 0, held = 0;                                                                            \
        for (long i = 0; i < 20; i++) {                                                                      \
            size_t bytes = 64 * (i < 16 ? i + 1 : i * 5000);                                                 \
            last = (expression);                                                                             \
            taken += (long)bytes;                                                                            \
            held += i % 2 ? (long)bytes : 0;                                                                 \
            if (i % 2 == 0)                                                                                  \
                free(last);                                                                                  \
        }                                                                                                    \
        report(#name, taken, held);                                                                          \
    }
WAY(by_malloc, malloc(bytes))
WAY(by_calloc, calloc(bytes / 8, 8))
WAY(by_realloc, realloc(nothing, bytes))
WAY(by_reallocarray, reallocarray(nothing, bytes / 8, 8))
WAY(by_memalign, memalign(i % 3 ? 8 : 64, bytes))
WAY(by_aligned_alloc, aligned_alloc(i % 3 ? 8 : 64, bytes))
WAY(by_posix_memalign, aligned_by_posix(bytes))

APART static void by_growing(void)
{
    long taken = 0;
    last = NULL;
    for (long bytes = 16; bytes <= 8 * MIB; taken += bytes, bytes *= 2)
        last = realloc(last, bytes);
    report("by_growing", taken, 8 * MIB);
}

static char *map(void *at, long bytes, int protection, int flags)
{
    return last = mmap(at, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
}

APART static void by_mmap(void)
{
    char *region = map(NULL, 10 * PAGE, PROT_READ | PROT_WRITE, 0);
    munmap(region, PAGE);
    munmap(region + 4 * PAGE, 2 * PAGE);
    map(region + 9 * PAGE, PAGE, PROT_NONE, MAP_FIXED);
    map(NULL, 1024 * MIB, PROT_NONE, 0);
    last = mremap(map(NULL, PAGE, PROT_READ | PROT_WRITE, 0), PAGE, 3 * PAGE, MREMAP_MAYMOVE);
    report("by_mmap", 14 * PAGE, 9 * PAGE);
}

static void *free_all(void *blocks)
{
    for (void **block = blocks; *block; block++)
        free(*block);
    return NULL;
}

APART static void for_another_thread(void **blocks)
{
    for (int i = 0; i < 20; i++)
        blocks[i] = malloc(1000);
    report("for_another_thread", 20000, 0);
}

APART static void refused(void)
{
    static volatile size_t too_much = (size_t)1 << 62;
    last = malloc(too_much);
    last = calloc(too_much, 16);
    report("refused", 0, 0);
}

static void every_way(void)
{
    void (*const ways[])(void) = {by_malloc,   by_calloc,        by_realloc,        by_reallocarray,
                                  by_memalign, by_aligned_alloc, by_posix_memalign, by_growing,
                                  by_mmap,     refused};
    for (size_t i = 0; i < sizeof(ways) / sizeof(*ways); i++)
        ways[i]();
    void *blocks[21] = {0};
    pthread_t thread;
    for_another_thread(blocks);
    pthread_create(&thread, NULL, free_all, blocks);
    pthread_join(thread, NULL);
}

APART static void hold_at_once(void)
{
    last = malloc(4 * MIB);
}

APART static void grow_steadily(void)
{
    last = malloc(10000);
}

static void hold_and_grow(void)
{
    hold_at_once();
    for (int i = 0; i < 200; i++) {
        grow_steadily();
        usleep(10000);
    }
    report("hold_at_once", 4 * MIB, 4 * MIB);
    report("grow_steadily", 2000000, 2000000);
}

static void flood(void)
{
    hold_at_once();
    for (int i = 0; i < 100000; i++)
        leak_small();
}

APART static void in_child(void)
{
    last = malloc(777);
}

APART static void from_library(void *(*allocate)(size_t))
{
    last = allocate(123456);
}

/* Each step waits for a line. */
static void descend(const char *program)
{
    if (fork()) {
        wait(NULL);
        return;
    }
    await_line();
    void *library = dlopen("libmimalloc.so.2", RTLD_LAZY);
    await_line();
    in_child();
    from_library(dlsym(library, "mi_malloc"));
    execl(program, program, "ways", "wait", (char *)NULL);
}

static void *churn_for_ever(void *unused)
{
    for (;;) {
        void *volatile block = calloc(1, 100000);
        free(block);
        block = malloc(10);
        block = realloc(block, 1000);
        free(block);
    }
    return unused;
}

/* Answers each line, while two threads are nearly always within a probe. */
static void busy(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, churn_for_ever, NULL);
    pthread_create(&thread, NULL, churn_for_ever, NULL);
    await_line();
    await_line();
}

static void *exit_later(void *unused)
{
    sleep(3);
    _exit(0);
    return unused;
}

/* The kernel reports a process's end with its first thread's, as it does before it frees a large heap. */
static void linger(void)
{
    pthread_t thread;
    leak_and_churn(100);
    pthread_create(&thread, NULL, exit_later, NULL);
    syscall(SYS_exit, 0);
}

/* The least time, in nanoseconds, of a malloc and a free. */
static void time_pairs(void)
{
    double least_ns = 1e9;
    for (int round = 0; round < 100; round++) {
        struct timespec start, end;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
        for (int i = 0; i < 1000; i++)
            free(last = malloc(64));
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &end);
        double ns =
            ((double)(end.tv_sec - start.tv_sec) * 1e9 + (double)(end.tv_nsec - start.tv_nsec)) / 1000;
        least_ns = ns < least_ns ? ns : least_ns;
    }
    dprintf(STDOUT_FILENO, "pair_ns %.0f\n", least_ns);
}

int main(int argc, char **argv)
{
    const char *scene = argc > 1 ? argv[1] : "";
    if (argc > 2)
        await_line();
    if (strcmp(scene, "ways") == 0)
        every_way();
    else if (strcmp(scene, "grow") == 0)
        hold_and_grow();
    else if (strcmp(scene, "descend") == 0)
        descend(argv[0]);
    else if (strcmp(scene, "flood") == 0)
        flood();
    else if (strcmp(scene, "busy") == 0)
        busy();
    else if (strcmp(scene, "linger") == 0)
        linger();
    else if (strcmp(scene, "pairs") == 0)
        time_pairs();
    else
        leak_and_churn(strtol(scene, NULL, 10));
    if (argc > 2)
        await_line();
    _exit(0);
}
