/* chains MODE MILLISECONDS [LIBRARY]: spends its time under one call chain that is hard to walk. It is built
 * with no frame pointers. */
#include <alloca.h>
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>

#include "capture/truth.h"

#define DEPTH 900

static long budget_ns;
static const char *library;
static volatile long sink;

/* A leaf with no frame of its own. */
FRAME static void leaf(void)
{
    for (int i = 0; i < 50000; i++)
        sink += i;
}

FRAME static void burn(void)
{
    for (struct sampled_time time = {0}; sampled_ns(&time) < budget_ns;)
        leaf();
}

FRAME static int compare(const void *a, const void *b)
{
    burn();
    return *(const int *)a - *(const int *)b;
}

FRAME static void run_qsort(void)
{
    int numbers[] = {2, 1};
    qsort(numbers, 2, sizeof(int), compare);
}

static volatile sig_atomic_t is_waiting, was_handled;

FRAME static void handler(int number)
{
    if (!is_waiting || was_handled)
        return;
    burn();
    was_handled = number;
}

FRAME static void interrupted(void)
{
    for (is_waiting = 1; !was_handled;) {
    }
    is_waiting = 0;
}

static void alarm_soon(int flags)
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = flags};
    MUST(sigaction(SIGALRM, &action, NULL));
    ualarm(500, 500);
}

FRAME static void run_signal(void)
{
    alarm_soon(0);
    interrupted();
    ualarm(0, 0);
}

FRAME static void run_altstack(void)
{
    stack_t stack = {.ss_sp = malloc(1 << 16), .ss_size = 1 << 16};
    MUST(sigaltstack(&stack, NULL));
    alarm_soon(SA_ONSTACK);
    interrupted();
    ualarm(0, 0);
}

FRAME static void recurse(int left)
{
    if (left > 1)
        recurse(left - 1);
    else
        burn();
    sink++;
}

FRAME static void run_deep(void)
{
    recurse(DEPTH);
}

FRAME static void run_late(void)
{
    nap(200 * MS);
    void *handle = dlopen(library, RTLD_NOW);
    if (!handle)
        errx(1, "%s", dlerror());
    ((void (*)(void (*)(void)))dlsym(handle, "plugin_call"))(burn);
}

FRAME static void *thread_main(void *unused)
{
    burn();
    return unused;
}

FRAME static void run_thread(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, thread_main, NULL);
    pthread_join(thread, NULL);
}

FRAME static void fill(volatile char *bytes)
{
    bytes[0] = 1;
}

FRAME static void variable_frame(size_t size)
{
    fill(alloca(size));
    burn();
}

/* With an array of variable size as well, gcc reaches the caller's frame only through a saved pointer. */
FRAME static void realigned_frame(size_t size)
{
    _Alignas(256) volatile char aligned[256];
    fill(aligned);
    fill(alloca(size));
    variable_frame(size);
}

FRAME static void large_frame(void)
{
    volatile char bytes[70000];
    fill(bytes);
    realigned_frame((size_t)sink % 64 + 64);
}

FRAME static void run_frames(void)
{
    large_frame();
}

FRAME static void read_clock(void)
{
    struct timespec now;
    for (int i = 0; i < 10000; i++)
        clock_gettime(CLOCK_MONOTONIC, &now);
}

FRAME static void run_vdso(void)
{
    while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < budget_ns)
        read_clock();
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } modes[] = {{"qsort", run_qsort},   {"signal", run_signal}, {"altstack", run_altstack},
                 {"deep", run_deep},     {"late", run_late},     {"thread", run_thread},
                 {"frames", run_frames}, {"vdso", run_vdso}};
    if (argc < 3)
        errx(2, "usage: chains MODE MILLISECONDS [LIBRARY]");
    budget_ns = strtol(argv[2], NULL, 10) * MS;
    library = argv[3];
    for (size_t i = 0; i < sizeof(modes) / sizeof(modes[0]); i++)
        if (strcmp(argv[1], modes[i].name) == 0)
            modes[i].run();
    return 0;
}
