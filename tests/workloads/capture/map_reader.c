/* Reads a BPF map of its own for ever, as a monitoring tool might. Whatever preempts it in that system call
 * runs with perf events' programs switched off. */
#include "truth.h"

#include <linux/bpf.h>
#include <sys/syscall.h>

static char value[1 << 20];

int main(void)
{
    union bpf_attr create = {
        .map_type = BPF_MAP_TYPE_ARRAY, .key_size = 4, .value_size = sizeof value, .max_entries = 1};
    uint32_t key = 0;
    union bpf_attr lookup = {.map_fd =
                                 (uint32_t)MUST(syscall(SYS_bpf, BPF_MAP_CREATE, &create, sizeof create)),
                             .key = (uintptr_t)&key,
                             .value = (uintptr_t)value};
    puts("ready");
    fflush(stdout);
    for (;;)
        MUST(syscall(SYS_bpf, BPF_MAP_LOOKUP_ELEM, &lookup, sizeof lookup));
}
