/* Programs that the loader runs, to ask what only the kernel knows. */
#include "bpf/kernel/registers.h"
#include "bpf/record/scratch.h"
#include "bpf/unwind/in_kernel.h"

struct identify_request identify_request;
struct describe_request describe_request;

static __always_inline const struct file *requested_file(struct walk *walk, struct task_struct *task)
{
    if (identify_request.address) {
        const struct vm_area_struct *mapping = mapping_at(walk, identify_request.address);
        return mapping ? BPF_CORE_READ(mapping, vm_file) : NULL;
    }
    struct file **files = BPF_CORE_READ(task, files, fdt, fd);
    const struct file *file = NULL;
    bpf_probe_read_kernel(&file, sizeof(void *), files + identify_request.fd);
    return file;
}

/* For a file that the loader has mapped itself: only the kernel knows the identity that the walker
 * will see, since stat may describe an overlay's inode and not the one behind it. */
SEC("raw_tp")
int identify_mapped_file(void *ctx)
{
    struct task_struct *task = current_task();
    struct scratch *scratch = scratch_acquire_unlabelled(task);
    if (!scratch)
        return 0;
    scratch->walk.mm = (__u64)BPF_CORE_READ(task, mm);
    const struct file *file = requested_file(&scratch->walk, task);
    if (file) {
        const struct inode *inode = BPF_CORE_READ(file, f_inode);
        COPY_HEAD(&scratch->walk.inode_head, inode);
        identify_file(&identify_request.identity, &scratch->walk.inode_head, inode);
    }
    scratch_release(scratch);
    return file != NULL;
}

SEC("raw_tp")
int describe_kernel_address(void *ctx)
{
    static const char format[] = "%pS";
    __u64 address = describe_request.address;
    return bpf_snprintf(describe_request.text, sizeof(describe_request.text), format, &address,
                        sizeof(address)) > 0;
}

/* The same for a kernel without bpf_snprintf. This format is for a return address, and looks just before it.
 */
SEC("iter/task")
int print_kernel_address(struct bpf_iter__task *ctx)
{
    static const char format[] = "%pB";
    __u64 address = describe_request.address + 1;
    bpf_seq_printf(ctx->meta->seq, format, sizeof(format), &address, sizeof(address));
    return 0;
}

SEC("raw_tp")
int locate_registers(void *ctx)
{
    return find_saved_registers();
}
