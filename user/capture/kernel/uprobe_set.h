/* Many uprobes of one file under one link. Removing a link waits for a grace period, so this saves seconds.
 * It is from the UAPI of Linux 6.6, which is newer than the headers and the libbpf that hearth is built with.
 */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* The type that the program must be loaded with. */
#define ATTACH_UPROBE_SET ((enum bpf_attach_type)48)
/* From Linux 6.13: the program runs at each entry, and at the return if it has returned 0 there. */
#define ATTACH_UPROBE_SESSION ((enum bpf_attach_type)57)

struct uprobe_set {
    const char *path;
    const uint64_t *offsets, *cookies;
    uint32_t count;
    pid_t pid;
    bool at_returns;
    bool is_session;
};

/* The link's descriptor, or -1 with errno. */
int uprobe_set_attach(int program_fd, const struct uprobe_set *set);
