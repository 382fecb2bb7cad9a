#include "capture/kernel/uprobe_set.h"

#include <sys/syscall.h>
#include <unistd.h>

#define FLAG_AT_RETURNS 1

struct link_request {
    uint32_t program_fd, target_fd, attach_type, link_flags;
    uint64_t path, offsets, counter_offsets, cookies;
    uint32_t count, flags, pid, padding;
};

int uprobe_set_attach(int program_fd, const struct uprobe_set *set)
{
    struct link_request request = {
        .program_fd = (uint32_t)program_fd,
        .attach_type = set->is_session ? ATTACH_UPROBE_SESSION : ATTACH_UPROBE_SET,
        .path = (uintptr_t)set->path,
        .offsets = (uintptr_t)set->offsets,
        .cookies = (uintptr_t)set->cookies,
        .count = set->count,
        .flags = set->at_returns ? FLAG_AT_RETURNS : 0,
        .pid = (uint32_t)set->pid,
    };
    return (int)syscall(SYS_bpf, BPF_LINK_CREATE, &request, sizeof(request));
}
