/* Says who a process is, for samples that user space reads from its runtime. */
#include "bpf/record/scratch.h"

/* By PID, as hearth sees it. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1); /* set by the loader */
    __type(key, __u32);
    __type(value, __u8);
} read_processes SEC(".maps");

/* Writes a struct tally for each that is a target. */
SEC("iter/task")
int identify_read_processes(struct bpf_iter__task *ctx)
{
    struct task_struct *task = ctx->task;
    if (!task || TASK_READ(task, pid) != TASK_READ(task, tgid))
        return 0;
    __u32 pid = visible_id(task);
    if (!bpf_map_lookup_elem(&read_processes, &pid) || !is_target(task))
        return 0;
    struct scratch *scratch = scratch_acquire(task);
    if (!scratch)
        return 0;
    bpf_seq_write(ctx->meta->seq, &scratch->tally, sizeof(scratch->tally));
    scratch_release(scratch);
    return 0;
}
