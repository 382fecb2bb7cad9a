/* Sets return probes on two of its own functions, as a tracer might, and on "go" calls getppid under them. */
#include "capture/truth.h"

#include <link.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>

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

/* Turns an address in the first object, which is the program, into an offset in its file. */
static int to_file_offset(struct dl_phdr_info *program, size_t size, void *data)
{
    (void)size;
    uintptr_t *place = data;
    for (const ElfW(Phdr) *segment = program->dlpi_phdr; segment < program->dlpi_phdr + program->dlpi_phnum;
         segment++) {
        uintptr_t into = *place - program->dlpi_addr - segment->p_vaddr;
        if (segment->p_type == PT_LOAD && into < segment->p_filesz) {
            *place = segment->p_offset + into;
            break;
        }
    }
    return 1;
}

static void probe_return(void (*function)(void))
{
    char type[16] = "";
    FILE *file = fopen("/sys/bus/event_source/devices/uprobe/type", "r");
    if (!file || !fgets(type, sizeof type, file))
        err(1, "uprobes");
    fclose(file);
    uintptr_t place = (uintptr_t)function;
    dl_iterate_phdr(to_file_offset, &place);
    struct perf_event_attr attributes = {.size = sizeof attributes,
                                         .type = (uint32_t)atoi(type),
                                         .config = 1, /* a return probe */
                                         .uprobe_path = (uintptr_t) "/proc/self/exe",
                                         .probe_offset = place};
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
