/* scheduler SCENE [NUMBER]: threads that wait in known ways. Each reports the kernel's account of it. */
#include "truth.h"

#include <linux/perf_event.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <sys/wait.h>

struct actor {
    const char *name;
    void (*act)(void);
    pthread_t thread;
    struct account spent;
};

static cpu_set_t allowed;
static long number;
static atomic_bool finished;
static pthread_barrier_t everybody;
static int there[2], back[2];
static struct account long_wait_spent;
static long short_waits_ns;

FRAME void spin_until_finished(void)
{
    pin(&allowed, 0);
    while (!finished)
        spin(MS);
}

INLINE long voluntary_switches(void)
{
    struct rusage usage;
    MUST(getrusage(RUSAGE_THREAD, &usage));
    return usage.ru_nvcsw;
}

FRAME void take_naps(void)
{
    pin(&allowed, 0);
    /* If the machine stalls, a nap can be over before the thread has left the CPU. */
    for (int naps = 0; naps < number;) {
        long before = voluntary_switches();
        nap(50 * MS);
        naps += voluntary_switches() > before;
    }
    finished = true;
}

FRAME void nap_and_move(void)
{
    for (int i = 0; !finished; i++) {
        pin(&allowed, i);
        nap(5 * MS);
    }
}

INLINE void send_byte(const int pipe_ends[2])
{
    MUST(write(pipe_ends[1], "x", 1));
}

INLINE void receive_byte(const int pipe_ends[2])
{
    char byte;
    MUST(read(pipe_ends[0], &byte, 1));
}

FRAME void produce(void)
{
    for (int i = 0; i < number; i++) {
        nap(40 * MS);
        send_byte(there);
    }
}

FRAME void consume(void)
{
    for (int i = 0; i < number; i++)
        receive_byte(there);
}

FRAME void short_wait(void)
{
    send_byte(there);
    receive_byte(back);
}

FRAME void long_wait(void)
{
    struct account start = account_now();
    send_byte(there);
    receive_byte(back);
    long_wait_spent = account_since(start);
}

/* A clock that runs while the thread is off the CPU. The thread's CPU clock cannot give that: the scheduler
 * starts it at a wake-up, some microseconds before an idle CPU switches to the thread. perf starts its own at
 * the switch. */
INLINE long off_cpu_ns(int task_clock)
{
    long on_cpu_ns;
    MUST(read(task_clock, &on_cpu_ns, sizeof on_cpu_ns));
    return clock_ns(CLOCK_MONOTONIC) - on_cpu_ns;
}

/* The long wait comes when the thread has long been past any budget of stacks. It ends with pong's answer,
 * since some kernels skip a few of the programs that run in a timer's interrupt. */
FRAME void ping(void)
{
    struct perf_event_attr attributes = {
        .size = sizeof attributes, .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_TASK_CLOCK};
    int task_clock = MUST(syscall(SYS_perf_event_open, &attributes, 0, -1, -1, 0));
    for (int half = 0; half < 2; half++) {
        if (half)
            long_wait();
        short_waits_ns -= off_cpu_ns(task_clock);
        for (int i = 0; i < number / 2; i++)
            short_wait();
        short_waits_ns += off_cpu_ns(task_clock);
    }
}

FRAME void pong(void)
{
    for (int i = 0; i <= number; i++) {
        receive_byte(there);
        if (i == number / 2)
            nap(3000 * MS);
        send_byte(back);
    }
}

FRAME void brief_naps(void)
{
    for (int i = 0; i < 20; i++)
        nap(MS);
}

FRAME void one_long_nap(void)
{
    nap(number * MS);
}

static int nap_as_child(void *unused)
{
    (void)unused;
    nap(number * MS / 2);
    return 0;
}

/* Until a vfork child exits, its parent sleeps uninterruptibly. */
FRAME void wait_uninterruptibly(void)
{
    static char stack[16 * PAGE] __attribute__((aligned(16)));
    pid_t child = MUST(clone(nap_as_child, stack + sizeof stack, CLONE_VFORK | SIGCHLD, NULL));
    MUST(waitpid(child, NULL, 0));
}

FRAME void spin_for_a_while(void)
{
    spin(number * MS);
}

FRAME void sleep_until_told(void)
{
    wait_for_go();
}

FRAME static void perform(struct actor *actor)
{
    struct account start = account_now();
    actor->act();
    actor->spent = account_since(start);
}

/* Threads start and end together, or their mappings would keep the others' page faults waiting. */
static void *take_part(void *argument)
{
    struct actor *actor = argument;
    pthread_setname_np(pthread_self(), actor->name);
    account_now(); /* for the thread's first malloc, which maps memory */
    pthread_barrier_wait(&everybody);
    perform(actor);
    pthread_barrier_wait(&everybody);
    return NULL;
}

static struct scene {
    const char *name;
    struct actor actors[7];
} scenes[] = {
    {"crowd",
     {{.name = "spinner-1", .act = spin_until_finished},
      {.name = "spinner-2", .act = spin_until_finished},
      {.name = "napper", .act = take_naps},
      {.name = "mover", .act = nap_and_move},
      {.name = "producer", .act = produce},
      {.name = "consumer", .act = consume}}},
    {"storm", {{.name = "ping", .act = ping}, {.name = "pong", .act = pong}}},
    {"kinds",
     {{.name = "brief", .act = brief_naps},
      {.name = "long", .act = one_long_nap},
      {.name = "stuck", .act = wait_uninterruptibly}}},
    {"spin", {{.name = "spinner", .act = spin_for_a_while}}},
    {"sleep", {{.name = "sleeper", .act = sleep_until_told}}},
};

int main(int argc, char **argv)
{
    struct actor *actors = NULL;
    for (size_t i = 0; argc > 1 && i < sizeof scenes / sizeof *scenes; i++)
        if (strcmp(scenes[i].name, argv[1]) == 0)
            actors = scenes[i].actors;
    if (!actors)
        errx(2, "usage: scheduler crowd|storm|kinds|spin|sleep [NUMBER]");
    number = argc > 2 ? atol(argv[2]) : 0;
    MUST(sched_getaffinity(0, sizeof allowed, &allowed));
    MUST(pipe(there));
    MUST(pipe(back));
    unsigned actor_count = 0;
    while (actors[actor_count].name)
        actor_count++;
    pthread_barrier_init(&everybody, NULL, actor_count);

    for (struct actor *actor = actors; actor->name; actor++)
        pthread_create(&actor->thread, NULL, take_part, actor);
    for (struct actor *actor = actors; actor->name; actor++)
        pthread_join(actor->thread, NULL);
    printf("{");
    for (struct actor *actor = actors; actor->name; actor++)
        print_account(actor->name, actor->spent);
    print_account("long_wait", long_wait_spent);
    printf("\"short_waits_us\": %ld, ", short_waits_ns / 1000);
    end_truth();
}
