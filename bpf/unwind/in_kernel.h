/* The walker's surroundings in BPF. Mappings are looked up in the kernel's own tree of them at the moment of
 * the sample, so there is no copy of an address space that could be out of date. */
#pragma once

#include "bpf/kernel_types.h"
#include "bpf/settings.h"
#include "bpf/unwind/state.h"

#define VM_MAYSHARE 0x80

/* A pointer to a maple tree's node carries the node's type in its low bits. */
#define MAPLE_NODE_MASK 255ULL
#define MAPLE_TYPE(pointer) ((pointer) >> 3 & 15)
#define MAPLE_LEAF 1
#define MAPLE_ALLOCATION_RANGE 3
#define MAPLE_MAX_HEIGHT 8

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 16384);
    __type(key, struct file_identity);
    __type(value, struct file_table);
} file_tables SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 1); /* set by the loader */
    __type(key, struct unwind_node_key);
    __type(value, struct unwind_node);
} unwind_nodes SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, UNWIND_MAX_RULES);
    __type(key, __u32);
    __type(value, struct unwind_rule);
} unwind_rules SEC(".maps");

/* By process, for those that run generated code. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 8192);
    __type(key, __u64);
    __type(value, struct jvm_layout);
} layouts SEC(".maps");

WALK_INLINE bool walk_read(struct walk *walk, __u64 address, void *buffer, __u32 size)
{
    return bpf_probe_read_user(buffer, size, (const void *)address) == 0;
}

WALK_INLINE const struct unwind_node *walk_find_node(struct walk *walk, __u32 file, __u32 node)
{
    struct unwind_node_key key = {file, node};
    return bpf_map_lookup_elem(&unwind_nodes, &key);
}

WALK_INLINE const struct unwind_rule *walk_find_rule(struct walk *walk, __u32 rule)
{
    return bpf_map_lookup_elem(&unwind_rules, &rule);
}

WALK_INLINE const struct jvm_layout *walk_find_layout(struct walk *walk)
{
    __u64 key = walk->process;
    const struct jvm_layout *layout = bpf_map_lookup_elem(&layouts, &key);
    if (layout)
        return layout;
    /* A JVM that was read before its first sample is known to user space by its PID alone. */
    key = walk->pid;
    return bpf_map_lookup_elem(&layouts, &key);
}

WALK_INLINE __u64 read_kernel_word(__u64 address)
{
    __u64 word;
    bpf_probe_read_kernel(&word, sizeof(word), (const void *)address);
    return word;
}

/* What the node holds for the address. Pivot N is the last address of slot N; a zero one ends the node. */
WALK_FUNCTION __u64 maple_descend(struct walk *walk, __u64 pointer, __u64 address)
{
    if (!walk)
        return 0;
    __u64 node = pointer & ~MAPLE_NODE_MASK;
    bool narrow = MAPLE_TYPE(pointer) == MAPLE_ALLOCATION_RANGE;
    __u64 pivots = narrow ? bpf_core_field_size(struct maple_arange_64, pivot) / 8 : 15;
    __u64 slots = node + (narrow ? bpf_core_field_offset(struct maple_arange_64, slot)
                                 : bpf_core_field_offset(struct maple_range_64, slot));
    if (bpf_probe_read_kernel(walk->pivots, sizeof(walk->pivots),
                              (const void *)(node + bpf_core_field_offset(struct maple_range_64, pivot))))
        return 0;
    __u64 slot = 0;
    while (slot < 15 && slot < pivots && walk->pivots[slot] < address && (walk->pivots[slot] || slot == 0))
        slot++;
    return read_kernel_word(slots + 8 * slot);
}

/* The tree is read without its lock, so what it gives is checked against the mapping's own bounds. */
WALK_INLINE const struct vm_area_struct *find_mapping(struct walk *walk, __u64 address)
{
    const struct mm_struct *mm = (const void *)walk->mm;
    __u64 entry = (__u64)BPF_CORE_READ(mm, mm_mt.ma_root);
    for (__u32 height = 0; entry && height < MAPLE_MAX_HEIGHT; height++) {
        bool leaf = MAPLE_TYPE(entry) == MAPLE_LEAF;
        entry = maple_descend(walk, entry, address);
        if (leaf)
            break;
    }
    const struct vm_area_struct *mapping = (const void *)entry;
    if (!mapping || (__u64)BPF_CORE_READ(mapping, vm_mm) != walk->mm)
        return NULL;
    walk->region.start = BPF_CORE_READ(mapping, vm_start);
    walk->region.end = BPF_CORE_READ(mapping, vm_end);
    return address >= walk->region.start && address < walk->region.end ? mapping : NULL;
}

WALK_INLINE __u64 modified_ns(const struct inode *inode)
{
    const struct inode___6_1 *early = (const void *)inode;
    const struct inode___6_7 *middle = (const void *)inode;
    if (bpf_core_field_exists(early->i_mtime))
        return BPF_CORE_READ(early, i_mtime.tv_sec) * 1000000000ULL + BPF_CORE_READ(early, i_mtime.tv_nsec);
    if (bpf_core_field_exists(middle->__i_mtime))
        return BPF_CORE_READ(middle, __i_mtime.tv_sec) * 1000000000ULL +
               BPF_CORE_READ(middle, __i_mtime.tv_nsec);
    return BPF_CORE_READ(inode, i_mtime_sec) * 1000000000ULL + BPF_CORE_READ(inode, i_mtime_nsec);
}

WALK_INLINE void identify_file(struct file_identity *identity, const struct file *file)
{
    const struct inode *inode = BPF_CORE_READ(file, f_inode);
    identity->inode = BPF_CORE_READ(inode, i_ino);
    identity->size = BPF_CORE_READ(inode, i_size);
    identity->modified_ns = modified_ns(inode);
    identity->device = BPF_CORE_READ(inode, i_sb, s_dev);
    identity->generation = BPF_CORE_READ(inode, i_generation);
}

WALK_INLINE void describe_anonymous_region(struct walk *walk)
{
    const struct mm_struct *mm = (const void *)walk->mm;
    bool is_vdso = walk->region.start == (__u64)BPF_CORE_READ(mm, context.vdso);
    walk->region.kind = is_vdso && settings.vdso.file ? REGION_FILE : REGION_GENERATED;
    walk->region.file_offset = 0;
    walk->region.table.file = settings.vdso.file;
    walk->region.table.levels = settings.vdso.levels;
}

WALK_FUNCTION int walk_find_region(struct walk *walk, __u64 address)
{
    if (!walk)
        return 0;
    const struct vm_area_struct *mapping = find_mapping(walk, address);
    __u64 flags = mapping ? BPF_CORE_READ(mapping, vm_flags) : 0;
    if (!(flags & VM_EXEC)) {
        walk->region.end = 0;
        return 0;
    }
    const struct file *file = BPF_CORE_READ(mapping, vm_file);
    /* Programs are mapped privately. Shared code is a JIT's, mapped twice so as never to be writable. */
    if (!file || flags & VM_MAYSHARE) {
        describe_anonymous_region(walk);
        return 1;
    }
    identify_file(&walk->identity, file);
    struct file_identity identity = walk->identity;
    const struct file_table *table = bpf_map_lookup_elem(&file_tables, &identity);
    walk->region.kind = REGION_UNLOADED;
    if (table) {
        walk->region.kind = table->file ? REGION_FILE : REGION_GENERATED;
        walk->region.table = *table;
        walk->region.file_offset = BPF_CORE_READ(mapping, vm_pgoff) << settings.page_shift;
    }
    return 1;
}

/* The end of the mapping that holds the address, or 0. */
WALK_FUNCTION __u64 find_mapping_end(struct walk *walk, __u64 address)
{
    return walk && find_mapping(walk, address) ? walk->region.end : 0;
}
