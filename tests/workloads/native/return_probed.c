/* Sets return probes on two of its own functions, as a tracer might, and on "go" calls getppid under them. */
#include "capture/truth.h"

#include <linux/perf_event.h>
#include <sys/syscall.h>

extern char __executable_start[]; // NOLINT(bugprone-reserved-identifier,cert-*)

FRAME void inner(void)
{
    getppid();
}

FRAME void middle(void)
{
    inner();
}

FRAME void outer(void)
{
    middle();
}

static void probe_return(void (*function)(void))
{
    char type[16] = "";
    FILE *file = fopen("/sys/bus/event_source/devices/uprobe/type", "r");
    if (!file || !fgets(type, sizeof type, file))
        err(1, "uprobes");
    fclose(file);
    struct perf_event_attr attributes = {.size = sizeof attributes,
                                         .type = (uint32_t)atoi(type),
                                         .config = 1, /* a return probe */
                                         .uprobe_path = (uintptr_t) "/proc/self/exe",
                                         .probe_offset = (uintptr_t)function - (uintptr_t)__executable_start};
    MUST(syscall(SYS_perf_event_open, &attributes, 0, -1, -1, 0));
}

int main(void)
{
    probe_return(inner);
    probe_return(outer);
    wait_for_go();
    for (int i = 0; i < 100; i++)
        outer();
}
