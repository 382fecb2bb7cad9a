/* Does what makes a profiler's memory grow, until it is killed. It prints "ready" first.
 *
 *   hog llvm LIBRARY           spends a tenth of its time in that copy of libLLVM
 *   hog library LIBRARY...     the same in each one's `work`, which is wide.c's, in turn
 *   hog forks RATE LIBRARY...  loads them all, and forks that many children a second, which work and exit
 *   hog mapping-forks ...      the same, but each child first maps code of its own
 *   hog living-forks COUNT LIBRARY...  that many such children, which stay
 *   hog stacks DEPTH           calls getppid under a new stack each time, 2,000 times a second
 */
#include <dlfcn.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))
#define BURST_NS 4000000
#define CHILD_BURST_NS 300000
#define REST_US 36000

typedef void work_function(void);

static long now_ns(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static void *find(const char *library, const char *name)
{
    void *handle = dlopen(library, RTLD_LAZY), *symbol = handle ? dlsym(handle, name) : NULL;
    if (symbol)
        return symbol;
    fprintf(stderr, "%s\n", dlerror());
    exit(1);
}

static work_function **load_all(char **libraries, int count)
{
    work_function **works = calloc(count, sizeof(*works));
    for (int i = 0; i < count; i++)
        works[i] = find(libraries[i], "work");
    return works;
}

static void say_ready(void)
{
    puts("ready");
    fflush(stdout);
}

KEEP static void use_llvm(const char *library)
{
    void *(*create)(void) = find(library, "LLVMContextCreate");
    void (*dispose)(void *) = find(library, "LLVMContextDispose");
    for (say_ready();; usleep(REST_US)) {
        for (long end_ns = now_ns(CLOCK_THREAD_CPUTIME_ID) + BURST_NS;
             now_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns;)
            for (int i = 0; i < 20; i++)
                dispose(create());
    }
}

KEEP static void use_libraries(char **libraries, int count)
{
    work_function **works = load_all(libraries, count);
    for (say_ready();; usleep(REST_US)) {
        for (long end_ns = now_ns(CLOCK_THREAD_CPUTIME_ID) + BURST_NS;
             now_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns;)
            works[rand() % count]();
    }
}

KEEP static void be_child(work_function *work, bool maps, bool stays)
{
    if (maps && mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED)
        _exit(1);
    do {
        for (long end_ns = now_ns(CLOCK_THREAD_CPUTIME_ID) + CHILD_BURST_NS;
             now_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns;)
            work();
    } while (stays && sleep(2) == 0);
    _exit(0);
}

KEEP static void fork_children(const char *mode, long number, char **libraries, int count)
{
    bool maps = strcmp(mode, "forks") != 0, stay = strcmp(mode, "living-forks") == 0;
    work_function **works = load_all(libraries, count);
    signal(SIGCHLD, SIG_IGN);
    say_ready();
    for (long forks = 0, due_ns = now_ns(CLOCK_MONOTONIC); !stay || forks < number; forks++) {
        if (fork() == 0)
            be_child(works[forks % count], maps, stay);
        due_ns += 1000000000 / number;
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
                        &(struct timespec){due_ns / 1000000000, due_ns % 1000000000}, NULL);
    }
    pause();
}

static void descend(int depth);

static volatile int turns;

KEEP static void turn_left(int depth)
{
    descend(depth);
    turns++;
}

KEEP static void turn_right(int depth)
{
    descend(depth);
    turns--;
}

static inline __attribute__((always_inline)) void descend(int depth)
{
    if (depth == 0)
        getppid();
    else
        (rand() & 1 ? turn_left : turn_right)(depth - 1);
}

KEEP static void make_stacks(int depth)
{
    for (say_ready();; usleep(5000)) {
        for (int i = 0; i < 10; i++)
            descend(depth);
    }
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    if (strcmp(argv[1], "llvm") == 0)
        use_llvm(argv[2]);
    else if (strcmp(argv[1], "library") == 0)
        use_libraries(argv + 2, argc - 2);
    else if (strcmp(argv[1], "stacks") == 0)
        make_stacks(atoi(argv[2]));
    else
        fork_children(argv[1], atol(argv[2]), argv + 3, argc - 3);
    return 0;
}
