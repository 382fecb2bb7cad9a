/* Goroutines are read from user space, which needs only to be told who the targets are. */
#include "bpf/record/scratch.h"

/* Writes the identity of each target's first thread. A child that shares its parent's memory until its exec
 * would show the parent's goroutines again. */
SEC("iter/task")
int list_targets(struct bpf_iter__task *ctx)
{
    struct task_struct *task = ctx->task;
    if (!task || task->pid != task->tgid || !task->mm || task->flags & PF_KTHREAD || !is_target(task) ||
        BPF_CORE_READ(task, mm) == BPF_CORE_READ(task, real_parent, mm))
        return 0;
    struct scratch *scratch = scratch_acquire(task);
    if (!scratch)
        return 0;
    bpf_seq_write(ctx->meta->seq, &scratch->tally.key.thread, sizeof(struct thread_identity));
    scratch_release(scratch);
    return 0;
}
