/* Unbiased sampling past a budget. Outside BPF, the including file supplies bpf_get_prandom_u32 and
 * __noinline. */
#pragma once

#ifdef __bpf__
#include "bpf/kernel/types.h"
#endif

/* Lays occurrences end to end, cuts that line into strides, and picks one random point in each stride. An
 * occurrence is hit in proportion to its length, whatever rhythm the thread has, and the hits times the
 * stride are never further than one stride from the true total. */
struct sampler {
    __u64 to_point;     /* from here to the next point; 0 before the first use */
    __u64 point_to_end; /* from that point to the end of its stride */
};

static __always_inline void sampler_next_stride(struct sampler *sampler, __u64 stride)
{
    __u64 point = 1 + bpf_get_prandom_u32() % stride;
    sampler->to_point += sampler->point_to_end + point;
    sampler->point_to_end = stride - point;
}

/* Whether an occurrence of this length would be hit. */
static __always_inline bool sampler_reaches(struct sampler *sampler, __u64 length, __u64 stride)
{
    if (!sampler->to_point)
        sampler_next_stride(sampler, stride);
    return length >= sampler->to_point;
}

__noinline __u64 sampler_pass_point(struct sampler *sampler, __u64 length, __u64 stride)
{
    __u64 weight = 0;
    if (!sampler || !stride)
        return length;
    /* The end of one stride and the start of the next may both hold their points. */
    for (int hit = 0; hit < 2 && sampler_reaches(sampler, length, stride); hit++) {
        sampler_next_stride(sampler, stride);
        weight += stride;
    }
    sampler->to_point = sampler->to_point > length ? sampler->to_point - length : 1;
    return weight;
}

/* Passes an occurrence no longer than the stride, and returns the length that it stands for. Most fall short
 * of the next point, and cost no call. */
static __always_inline __u64 sampler_pass(struct sampler *sampler, __u64 length, __u64 stride)
{
    if (!stride || length >= sampler->to_point)
        return sampler_pass_point(sampler, length, stride);
    sampler->to_point -= length;
    return 0;
}
