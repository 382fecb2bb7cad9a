/* The cgroups that a task is in at this moment. Their paths are read here, since a short job's cgroup may be
 * gone, and a process may have moved, by the time that user space could look. */
#pragma once

#include "bpf/record/counts.h"
#include "bpf/record/target.h"
#include "bpf/unwind/state.h"

#define MAX_HIERARCHIES 24
#define CGROUP_NAME_BYTES 256

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct cgrp_cset_link {
    struct cgroup *cgrp;
    struct list_head cgrp_link;
};
#pragma clang attribute pop

/* The body of a RECORD_CGROUPS as it is written. A name that begins within the limit has room to end. */
struct cgroup_paths {
    __u64 size;
    struct record_header header;
    char text[CGROUP_PATHS_MAX_BYTES + CGROUP_NAME_BYTES];
};

/* A task's set has a list of links, one to its cgroup in each hierarchy. */
static __always_inline const struct list_head *links_of(__u64 set)
{
    return (const void *)(set + bpf_core_field_offset(struct css_set, cgrp_links));
}

static __always_inline const struct cgroup *linked_cgroup(const struct list_head *entry)
{
    const struct cgrp_cset_link *link =
        (const void *)((const char *)entry - bpf_core_field_offset(struct cgrp_cset_link, cgrp_link));
    return BPF_CORE_READ(link, cgrp);
}

/* The set's address will not do, as it is soon used again. A cgroup's ID never is. */
__noinline __u64 hash_cgroups(__u64 set)
{
    const struct list_head *entry = links_of(set);
    __u64 hash = 0;
    for (__u32 i = 0; i < MAX_HIERARCHIES; i++) {
        entry = BPF_CORE_READ(entry, next);
        if (!entry || entry == links_of(set))
            break;
        const struct cgroup *cgroup = linked_cgroup(entry);
        hash = hash_word(hash, BPF_CORE_READ(cgroup, kn, id));
    }
    return hash;
}

/* False if there is no room for the string, or it cannot be read. */
SCRATCH_FUNCTION(cgroup_paths, int, append_kernel_string, struct cgroup_paths *paths, __u64 address)
{
    __u64 size = paths ? paths->size : 0;
    OPAQUE(size);
    if (!paths || size >= CGROUP_PATHS_MAX_BYTES)
        return false;
    long length = bpf_probe_read_kernel_str(&paths->text[size], CGROUP_NAME_BYTES, (const void *)address);
    paths->size += length > 0 ? (__u64)length : 0;
    return length > 0;
}

/* Leaves out a hierarchy in which the task is at the root, and one whose path does not fit. */
SCRATCH_FUNCTION(cgroup_paths, int, append_cgroup_path, struct cgroup_paths *paths, __u64 address)
{
    const struct cgroup *cgroup = (const void *)address;
    __u64 start = paths ? paths->size : 0;
    OPAQUE(start);
    if (!paths || start >= CGROUP_PATHS_MAX_BYTES || !BPF_CORE_READ(cgroup, self.parent))
        return 0;
    const struct cgroup_root *root = BPF_CORE_READ(cgroup, root);
    paths->text[start] = BPF_CORE_READ(root, hierarchy_id) ? '1' : '2';
    paths->size++;
    if (append_kernel_string(paths, (__u64)root + bpf_core_field_offset(struct cgroup_root, name))) {
        for (__u32 depth = 0; depth <= MAX_CGROUP_DEPTH; depth++) {
            if (!append_kernel_string(paths, (__u64)BPF_CORE_READ(cgroup, kn, name)))
                break;
            /* The root's name is empty, and so ends the path. */
            if (!(cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup)))
                return 0;
        }
    }
    paths->size = start;
    return 0;
}

/* The ID of a RECORD_CGROUPS. If the ring has no room for it now, the task's next sample tries again. */
SCRATCH_FUNCTION(cgroup_paths, __u64, name_cgroups, struct cgroup_paths *paths, __u64 set)
{
    __u64 id = id_from_hash(hash_word(hash_cgroups(set), RECORD_CGROUPS));
    if (!paths || bpf_map_lookup_elem(&sent_ids, &id))
        return id;
    paths->size = 0;
    const struct list_head *entry = links_of(set);
    for (__u32 i = 0; i < MAX_HIERARCHIES; i++) {
        entry = BPF_CORE_READ(entry, next);
        if (!entry || entry == links_of(set))
            break;
        append_cgroup_path(paths, (__u64)linked_cgroup(entry));
    }
    paths->header = (struct record_header){.id = id, .time_ns = bpf_ktime_get_ns(), .kind = RECORD_CGROUPS};
    __u64 size = paths->size;
    OPAQUE(size);
    if (size <= sizeof(paths->text))
        send_once(&paths->header, sizeof(paths->header) + size);
    return id;
}
