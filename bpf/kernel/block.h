/* Block I/O. Before Linux 5.11 its tracepoints pass the queue first, and before 5.12 a bio names a disk and
 * the number of a partition. In 5.11 alone that leads to a block_device. */
#pragma once

#include "bpf/kernel/features.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct block_device {
    __u32 bd_dev;
};

struct bvec_iter {
    unsigned int bi_size;
};

struct bio {
    struct bio *bi_next;
    struct block_device *bi_bdev;
    __u32 bi_opf;
    struct bvec_iter bi_iter;
};

struct request {
    struct bio *bio;
};

struct device {
    __u32 devt;
};

struct hd_struct {
    struct device __dev;
};

struct disk_part_tbl {
    struct hd_struct *part[0];
};

struct gendisk {
    struct disk_part_tbl *part_tbl;
};

struct bio___5_11 {
    struct gendisk *bi_disk;
    __u8 bi_partno;
};
#pragma clang attribute pop

/* An argument of block_bio_queue or block_bio_remap, counting from the bio. */
static __always_inline __u64 bio_argument(const volatile __u64 *ctx, __u32 index)
{
    __u64 argument;
    if (kernel_has(FEATURE_BIO_FIRST)) {
        argument = ctx[index];
        /* Or the two loads become one, at an offset that the verifier does not allow. */
        barrier_var(argument);
        return argument;
    }
    return ctx[index + 1];
}

/* An old kernel has turned a partition into its disk by the time that the bio is queued. */
__noinline __u32 bio_device(__u64 address)
{
    const struct bio *bio = (const void *)address;
    if (bpf_core_field_exists(bio->bi_bdev))
        return BPF_CORE_READ(bio, bi_bdev, bd_dev);
    const struct bio___5_11 *early = (const void *)bio;
    __u64 table = (__u64)BPF_CORE_READ(early, bi_disk, part_tbl), number = BPF_CORE_READ(early, bi_partno);
    const struct hd_struct *partition = (const void *)read_kernel_word(
        table + bpf_core_field_offset(struct disk_part_tbl, part) + 8 * number);
    if (bpf_core_field_exists(partition->__dev))
        return BPF_CORE_READ(partition, __dev.devt);
    return BPF_CORE_READ((const struct block_device *)partition, bd_dev);
}
