/* The tree of a process's mappings: a maple tree from Linux 6.1, and a red-black one before. It is read
 * without its lock, so what it gives must be checked against the mapping's own bounds. */
#pragma once

#include "bpf/kernel/types.h"

/* A pointer to a maple tree's node carries the node's type in its low bits. */
#define MAPLE_NODE_MASK 255ULL
#define MAPLE_TYPE(pointer) ((pointer) >> 3 & 15)
#define MAPLE_LEAF 1
#define MAPLE_ALLOCATION_RANGE 3
#define MAPLE_MAX_HEIGHT 8
#define MAPLE_PIVOTS 15
/* Enough for a million mappings. */
#define RED_BLACK_MAX_HEIGHT 40

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct rb_node {
    struct rb_node *rb_right, *rb_left;
};

struct rb_root {
    struct rb_node *rb_node;
};

struct mm_struct___6_0 {
    struct rb_root mm_rb;
};

struct vm_area_struct___6_0 {
    struct rb_node vm_rb;
};
#pragma clang attribute pop

static __always_inline bool has_maple_tree(void)
{
    return bpf_core_field_exists(struct mm_struct, mm_mt);
}

/* What the node holds for the address. Pivot N is the last address of slot N; a zero one ends the node. */
static __always_inline __u64 search_maple_node(__u64 pointer, __u64 address, __u64 copy[MAPLE_PIVOTS])
{
    if (!has_maple_tree())
        return 0;
    __u64 node = pointer & ~MAPLE_NODE_MASK;
    bool narrow = MAPLE_TYPE(pointer) == MAPLE_ALLOCATION_RANGE;
    __u64 pivots = narrow ? bpf_core_field_size(struct maple_arange_64, pivot) / 8 : MAPLE_PIVOTS;
    __u64 slots = node + (narrow ? bpf_core_field_offset(struct maple_arange_64, slot)
                                 : bpf_core_field_offset(struct maple_range_64, slot));
    if (bpf_probe_read_kernel(copy, MAPLE_PIVOTS * 8,
                              (const void *)(node + bpf_core_field_offset(struct maple_range_64, pivot))))
        return 0;
    __u64 slot = 0;
    while (slot < MAPLE_PIVOTS && slot < pivots && copy[slot] < address && (copy[slot] || slot == 0))
        slot++;
    return read_kernel_word(slots + 8 * slot);
}

/* The mapping that holds the address, or 0. */
__noinline __u64 search_red_black_tree(__u64 mm, __u64 address)
{
    if (has_maple_tree())
        return 0;
    const struct rb_node *node = BPF_CORE_READ((const struct mm_struct___6_0 *)mm, mm_rb.rb_node);
    for (__u32 height = 0; node && height < RED_BLACK_MAX_HEIGHT; height++) {
        const struct vm_area_struct *mapping =
            (const void *)((const char *)node - bpf_core_field_offset(struct vm_area_struct___6_0, vm_rb));
        if (address < BPF_CORE_READ(mapping, vm_start))
            node = BPF_CORE_READ(node, rb_left);
        else if (address >= BPF_CORE_READ(mapping, vm_end))
            node = BPF_CORE_READ(node, rb_right);
        else
            return (__u64)mapping;
    }
    return 0;
}

/* What seems to be the mapping at the address, or 0. `descend(context, pointer, address)` is a global
 * function around search_maple_node, whose copy is too large for the stack. */
#define SEARCH_MAPPING_TREE(mm, address, descend, context)                                                   \
    ({                                                                                                       \
        __u64 found = 0;                                                                                     \
        if (has_maple_tree()) {                                                                              \
            found = (__u64)BPF_CORE_READ(mm, mm_mt.ma_root);                                                 \
            for (__u32 height = 0; found && height < MAPLE_MAX_HEIGHT; height++) {                           \
                bool is_leaf = MAPLE_TYPE(found) == MAPLE_LEAF;                                              \
                found = descend(context, found, address);                                                    \
                if (is_leaf)                                                                                 \
                    break;                                                                                   \
            }                                                                                                \
        } else {                                                                                             \
            found = search_red_black_tree((__u64)(mm), address);                                             \
        }                                                                                                    \
        found;                                                                                               \
    })
