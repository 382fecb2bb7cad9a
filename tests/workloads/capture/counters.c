/* counters MILLISECONDS [PAUSE]: computes, then chases pointers through memory, and reads its own hardware
 * counters around each. A counter that the machine lacks reads as 0. First it runs briefly and pauses for
 * PAUSE milliseconds, in which a profiler can load its tables and then leave the CPU to it.
 */
#include "truth.h"

#include <linux/perf_event.h>
#include <sys/syscall.h>

#define SLOTS (4L << 20)

static const struct {
    const char *name;
    int config;
} events[] = {{"cycles", PERF_COUNT_HW_CPU_CYCLES}, {"instructions", PERF_COUNT_HW_INSTRUCTIONS}};
static int counters[2];

FRAME void compute(long cpu_ns)
{
    spin(cpu_ns);
}

FRAME void chase(long cpu_ns)
{
    static volatile long slots[SLOTS];
    unsigned long slot = 0;
    for (long end_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) + cpu_ns;
         clock_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns;)
        for (int i = 0; i < 50000; i++)
            slot = (slot * 1664525 + 1013904223 + slots[slot]++) % SLOTS;
}

static long read_counter(int index)
{
    long value = 0;
    return read(counters[index], &value, sizeof value) == sizeof value ? value : 0;
}

static void measure(const char *name, void (*work)(long), long cpu_ns)
{
    long before[] = {read_counter(0), read_counter(1)};
    work(cpu_ns);
    printf("\"%s\": {\"%s\": %ld, \"%s\": %ld}, ", name, events[0].name, read_counter(0) - before[0],
           events[1].name, read_counter(1) - before[1]);
}

int main(int argc, char **argv)
{
    if (argc < 2)
        errx(2, "usage: counters MILLISECONDS [PAUSE]");
    for (int i = 0; i < 2; i++) {
        struct perf_event_attr what = {.size = sizeof what, .config = events[i].config};
        counters[i] = syscall(SYS_perf_event_open, &what, 0, -1, -1, 0);
    }
    spin(100 * MS);
    nap(argc > 2 ? atol(argv[2]) * MS : 0);
    spin(100 * MS);
    printf("{");
    measure("compute", compute, atol(argv[1]) * MS);
    measure("chase", chase, atol(argv[1]) * MS);
    end_truth();
}
