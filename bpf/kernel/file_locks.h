/* Open files: their paths, and the locks that have been granted on them. */
#pragma once

#include "bpf/kernel/types.h"

#define MOST_GRANTED_LOCKS 16

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct qstr {
    const unsigned char *name;
};

struct dentry {
    struct dentry *d_parent;
    struct qstr d_name;
};

struct vfsmount {
    struct dentry *mnt_root;
};

struct mount {
    struct mount *mnt_parent;
    struct dentry *mnt_mountpoint;
    struct vfsmount mnt;
};

struct path {
    struct vfsmount *mnt;
    struct dentry *dentry;
};

struct file___path {
    struct path f_path;
};

struct file_lock_context {
    struct list_head flc_flock, flc_posix;
};

struct inode___locks {
    struct file_lock_context *i_flctx;
};

/* From Linux 6.9. */
struct file_lock_core {
    struct list_head flc_list;
    int flc_pid;
};

struct file_lock___6_8 {
    struct list_head fl_list;
    unsigned int fl_pid;
};

struct task_struct___exit {
    int exit_state;
};
#pragma clang attribute pop

/* On its way out, and not yet at the point where it signals its parent. */
static __always_inline bool is_closing_all_files(const struct task_struct *task)
{
    return BPF_CORE_READ(task, flags) & PF_EXITING &&
           !BPF_CORE_READ((const struct task_struct___exit *)task, exit_state);
}

static __always_inline const struct file *file_of_descriptor(const struct task_struct *task, __u32 fd)
{
    const struct fdtable *table = BPF_CORE_READ(task, files, fdt);
    if (!table || fd >= BPF_CORE_READ(table, max_fds))
        return NULL;
    return (const void *)read_kernel_word((__u64)BPF_CORE_READ(table, fd) + 8ULL * fd);
}

__noinline __u32 pid_of_granted_lock(__u64 link)
{
    if (bpf_core_field_exists(struct file_lock_core, flc_pid)) {
        const struct file_lock_core *lock =
            (const void *)(link - bpf_core_field_offset(struct file_lock_core, flc_list));
        return BPF_CORE_READ(lock, flc_pid);
    }
    const struct file_lock___6_8 *lock =
        (const void *)(link - bpf_core_field_offset(struct file_lock___6_8, fl_list));
    return BPF_CORE_READ(lock, fl_pid);
}

/* The process that took the file's locks of one family, by the kernel's own PID and leaving `except_pid` out.
 * 0 if there are several. */
__noinline __u32 sole_locker_of_file(__u64 file, __u32 is_flock, __u32 except_pid)
{
    const struct inode___locks *inode = (const void *)BPF_CORE_READ((const struct file *)file, f_inode);
    if (!bpf_core_field_exists(inode->i_flctx))
        return 0;
    __u64 head = (__u64)BPF_CORE_READ(inode, i_flctx) +
                 (is_flock ? bpf_core_field_offset(struct file_lock_context, flc_flock)
                           : bpf_core_field_offset(struct file_lock_context, flc_posix));
    __u64 link = read_kernel_word(head);
    __u32 sole = 0;
    for (__u32 seen = 0; seen < MOST_GRANTED_LOCKS && link && link != head; seen++) {
        __u32 pid = pid_of_granted_lock(link);
        if (pid != except_pid && sole && pid != sole)
            return 0;
        sole = pid != except_pid ? pid : sole;
        link = read_kernel_word(link);
    }
    return link == head ? sole : 0;
}

struct path_cursor {
    const struct mount *mount;
    const struct dentry *entry;
};

static __always_inline struct path_cursor path_of_file(__u64 address)
{
    const struct file___path *file = (const void *)address;
    __u64 mount = (__u64)BPF_CORE_READ(file, f_path.mnt) - bpf_core_field_offset(struct mount, mnt);
    return (struct path_cursor){(const void *)mount, BPF_CORE_READ(file, f_path.dentry)};
}

/* Moves outwards, and gives the name that it has passed, which is NULL where it left a mount. False at the
 * root. */
static __always_inline bool path_step(struct path_cursor *at, const unsigned char **name)
{
    const struct mount *mount = at->mount;
    const struct dentry *entry = at->entry;
    *name = NULL;
    if (entry == BPF_CORE_READ(mount, mnt.mnt_root)) {
        *at = (struct path_cursor){BPF_CORE_READ(mount, mnt_parent), BPF_CORE_READ(mount, mnt_mountpoint)};
        return at->mount != mount;
    }
    *name = BPF_CORE_READ(entry, d_name.name);
    at->entry = BPF_CORE_READ(entry, d_parent);
    return at->entry != entry;
}
