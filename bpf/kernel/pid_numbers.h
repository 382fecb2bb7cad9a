/* A task has a number in its own PID namespace, and one in each namespace around that. */
#pragma once

#include "bpf/kernel/features.h"

#define MAX_PID_NAMESPACE_DEPTH 32

/* The number that a struct pid has in the namespace with that inode, or 0. Not for the machine's first. */
static __always_inline __u32 number_in_namespace(const struct pid *pid, __u32 inode)
{
    __u32 depth = BPF_CORE_READ(pid, level);
    const char *entry = (const char *)pid + bpf_core_field_offset(struct pid, numbers);
    for (__u32 level = 1; level <= depth && level <= MAX_PID_NAMESPACE_DEPTH; level++) {
        const struct upid *number = (const void *)(entry + (__u64)level * bpf_core_type_size(struct upid));
        if (BPF_CORE_READ(number, ns, ns.inum) == inode)
            return BPF_CORE_READ(number, nr);
    }
    return 0;
}
