/* The few kernel structures that the programs read. CO-RE finds each field's place in the running kernel, so
 * only names and types matter here. A `___suffix` marks another kernel version's form of a structure. */
#pragma once

#include <linux/types.h>
#include <stdbool.h>
#include <stddef.h>

#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#define PF_EXITING 0x00000004
#define PF_IO_WORKER 0x00000010
#define PF_FORKNOEXEC 0x00000040
#define PF_KTHREAD 0x00200000
#define TASK_DEAD 0x0080
#define VM_EXEC 0x4
#define CLONE_THREAD 0x00010000

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

#if defined(__TARGET_ARCH_x86)
struct pt_regs {
    unsigned long r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di, orig_ax, ip, cs, flags,
        sp;
};

struct thread_struct {
    unsigned long fsbase;
};

struct thread_info {
    __u32 status;
};
#elif defined(__TARGET_ARCH_arm64)
struct pt_regs {
    __u64 regs[31];
    __u64 sp, pc, pstate, orig_x0;
    __s32 syscallno;
};

struct thread_struct {
    struct {
        unsigned long tp_value;
    } uw;
};

struct thread_info {
    unsigned long flags;
    __u64 preempt_count;
};
#endif

typedef struct {
    int counter;
} atomic_t;

typedef struct {
    void *vdso;
} mm_context_t;

struct maple_tree {
    void *ma_root;
};

struct maple_range_64 {
    unsigned long pivot[15];
    void *slot[16];
};

struct maple_arange_64 {
    unsigned long pivot[9];
    void *slot[10];
};

struct xol_area {
    unsigned long vaddr;
};

struct uprobes_state {
    struct xol_area *xol_area;
};

struct mm_struct {
    struct uprobes_state uprobes_state;
    struct maple_tree mm_mt;
    unsigned long start_code, start_stack;
    atomic_t tlb_flush_pending;
    mm_context_t context;
};

struct super_block {
    __u32 s_dev;
};

struct timespec64 {
    __s64 tv_sec;
    long tv_nsec;
};

struct inode {
    unsigned short i_mode;
    struct super_block *i_sb;
    unsigned long i_ino;
    long long i_size;
    __u32 i_generation;
    __s64 i_mtime_sec; /* from Linux 6.11 */
    __u32 i_mtime_nsec;
};

struct inode___6_1 {
    struct timespec64 i_mtime;
};

struct inode___6_7 {
    struct timespec64 __i_mtime;
};

struct file {
    struct inode *f_inode;
    void *private_data;
};

struct fdtable {
    unsigned int max_fds;
    struct file **fd;
};

struct files_struct {
    struct fdtable *fdt;
};

struct vm_area_struct {
    unsigned long vm_start, vm_end, vm_flags, vm_pgoff;
    struct mm_struct *vm_mm;
    struct file *vm_file;
};

struct ns_common {
    unsigned int inum;
};

struct pid_namespace {
    struct ns_common ns;
};

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned int level;
    struct upid numbers[1];
};

struct list_head {
    struct list_head *next;
};

struct kernfs_node {
    const char *name;
    __u64 id;
};

struct cgroup_root {
    int hierarchy_id; /* 0 for version 2 */
    char name[64];
};

struct cgroup_subsys_state {
    struct cgroup *cgroup;
    struct cgroup_subsys_state *parent;
};

struct cgroup {
    struct cgroup_subsys_state self;
    struct kernfs_node *kn;
    struct cgroup_root *root;
};

struct css_set {
    struct cgroup_subsys_state *subsys[1];
    struct cgroup *dfl_cgrp;
    struct list_head cgrp_links;
};

struct cfs_rq {
    int throttle_count;
    __u64 throttled_clock_pelt_time;
};

struct sched_entity {
    __u64 sum_exec_runtime, prev_sum_exec_runtime;
    struct cfs_rq *cfs_rq;
};

typedef struct {
    struct {
        atomic_t val;
    } raw_lock;
} raw_spinlock_t;

struct signal_struct {
    atomic_t live;
};

struct return_instance {
    unsigned long stack, orig_ret_vaddr;
    struct return_instance *next;
};

struct uprobe_task {
    struct return_instance *return_instances;
    unsigned long vaddr, xol_vaddr;
};

struct task_struct {
    struct thread_info thread_info;
    void *stack;
    unsigned int __state, flags;
    unsigned int on_cpu; /* narrower in later kernels, which CO-RE allows only if it is unsigned here */
    int pid, tgid;
    struct sched_entity se;
    struct mm_struct *mm;
    struct task_struct *real_parent, *group_leader;
    struct pid *thread_pid;
    unsigned long nvcsw, nivcsw, min_flt, maj_flt;
    raw_spinlock_t pi_lock;
    __u64 start_time, self_exec_id;
    char comm[16];
    struct files_struct *files;
    struct signal_struct *signal;
    struct bio_list *bio_list;
    struct css_set *cgroups;
    struct uprobe_task *utask;
    struct thread_struct thread;
};

struct bpf_iter_meta {
    struct seq_file *seq;
};

struct bpf_iter__task {
    struct bpf_iter_meta *meta;
    struct task_struct *task;
};

#pragma clang attribute pop

/* An argument of a tp_btf program, whose context is an array of them. */
#define TRACEPOINT_ARGUMENT(type, index) ((type)ctx[index])

static __always_inline __u64 read_kernel_word(__u64 address)
{
    __u64 word;
    bpf_probe_read_kernel(&word, sizeof(word), (const void *)address);
    return word;
}
