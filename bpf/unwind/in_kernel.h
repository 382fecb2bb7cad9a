/* The walker's surroundings in BPF. Mappings are looked up in the kernel's own tree of them at the moment of
 * the sample, so there is no copy of an address space that could be out of date. */
#pragma once

#include "bpf/kernel/inode_types.h"
#include "bpf/kernel/types.h"
#include "bpf/settings.h"
#include "bpf/unwind/state.h"

/* How many mappings may lie between moved code and the rest of its file. */
#define MAX_MOVED_PIECES 4

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 16384);
    __type(key, struct file_identity);
    __type(value, struct file_image);
} file_tables SEC(".maps");

/* An entry that is pushed out is asked for again, so nobody needs to remove those of processes that have
 * gone. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 2048);
    __type(key, struct mapping_key);
    __type(value, struct code_copy);
} code_copies SEC(".maps");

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
    __type(value, struct code_layout);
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

WALK_INLINE const struct code_layout *walk_find_layout(struct walk *walk)
{
    __u64 key = walk->process;
    const struct code_layout *layout = bpf_map_lookup_elem(&layouts, &key);
    if (layout)
        return layout;
    /* A process that was read before its first sample is known to user space by its PID alone. */
    key = walk->pid;
    return bpf_map_lookup_elem(&layouts, &key);
}

WALK_FUNCTION(__u64, maple_descend, struct walk *walk, __u64 pointer, __u64 address)
{
    return walk ? search_maple_node(pointer, address, walk->pivots) : 0;
}

/* Leaves the mapping's head in the walk. */
WALK_INLINE const struct vm_area_struct *mapping_at(struct walk *walk, __u64 address)
{
    const struct mm_struct *mm = (const void *)walk->mm;
    const struct vm_area_struct *mapping =
        (const void *)SEARCH_MAPPING_TREE(mm, address, maple_descend, walk);
    if (!mapping || COPY_HEAD(&walk->mapping_head, mapping) ||
        (__u64)READ_MEMBER(&walk->mapping_head, mapping, vm_mm) != walk->mm)
        return NULL;
    return address >= READ_MEMBER(&walk->mapping_head, mapping, vm_start) &&
                   address < READ_MEMBER(&walk->mapping_head, mapping, vm_end)
               ? mapping
               : NULL;
}

WALK_INLINE __u64 modified_ns(const struct head_copy *head, const struct inode *inode)
{
    const struct inode___6_1 *early = (const void *)inode;
    const struct inode___6_7 *middle = (const void *)inode;
    if (bpf_core_field_exists(early->i_mtime))
        return READ_MEMBER(head, early, i_mtime.tv_sec) * 1000000000ULL +
               READ_MEMBER(head, early, i_mtime.tv_nsec);
    if (bpf_core_field_exists(middle->__i_mtime))
        return READ_MEMBER(head, middle, __i_mtime.tv_sec) * 1000000000ULL +
               READ_MEMBER(head, middle, __i_mtime.tv_nsec);
    return READ_MEMBER(head, inode, i_mtime_sec) * 1000000000ULL + READ_MEMBER(head, inode, i_mtime_nsec);
}

WALK_INLINE __u64 changed_ns(const struct head_copy *head, const struct inode *inode)
{
    const struct inode___changed_6_1 *early = (const void *)inode;
    const struct inode___changed_6_6 *middle = (const void *)inode;
    const struct inode___changed_6_11 *late = (const void *)inode;
    if (bpf_core_field_exists(early->i_ctime))
        return READ_MEMBER(head, early, i_ctime.tv_sec) * 1000000000ULL +
               READ_MEMBER(head, early, i_ctime.tv_nsec);
    if (bpf_core_field_exists(middle->__i_ctime))
        return READ_MEMBER(head, middle, __i_ctime.tv_sec) * 1000000000ULL +
               READ_MEMBER(head, middle, __i_ctime.tv_nsec);
    return READ_MEMBER(head, late, i_ctime_sec) * 1000000000ULL +
           (READ_MEMBER(head, late, i_ctime_nsec) & ~I_CTIME_QUERIED);
}

WALK_INLINE void identify_file(struct file_identity *identity, const struct head_copy *head,
                               const struct inode *inode)
{
    identity->inode_address = (__u64)inode;
    identity->inode = READ_MEMBER(head, inode, i_ino);
    identity->size = READ_MEMBER(head, inode, i_size);
    identity->modified_ns = modified_ns(head, inode);
    identity->changed_ns = changed_ns(head, inode);
    identity->mapped_offset = 0;
    const struct super_block *filesystem = READ_MEMBER(head, inode, i_sb);
    identity->device = BPF_CORE_READ(filesystem, s_dev);
    identity->generation = READ_MEMBER(head, inode, i_generation);
}

/* NULL for anonymous memory, which may also come from /dev/zero. Programs are mapped privately, so shared
 * memory counts as anonymous: its code is a JIT's, mapped twice so as never to be writable. Leaves the
 * inode's head in the walk. */
WALK_INLINE const struct inode *private_inode(struct walk *walk, const struct vm_area_struct *mapping,
                                              __u64 flags)
{
    const struct file *file = flags & VM_MAYSHARE ? NULL : READ_MEMBER(&walk->mapping_head, mapping, vm_file);
    const struct inode *inode = file ? BPF_CORE_READ(file, f_inode) : NULL;
    if (!inode)
        return NULL;
    COPY_HEAD(&walk->inode_head, inode);
    __u32 type = READ_MEMBER(&walk->inode_head, inode, i_mode) & FILE_TYPE_MASK;
    return type == FILE_TYPE_CHARACTER_DEVICE ? NULL : inode;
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

/* Linux 6.1 takes a map's key from the stack, but not from the walk. */
union lookup_key {
    struct file_identity file;
    struct mapping_key mapping;
};

WALK_INLINE void describe_file_region(struct walk *walk, __u64 offset, union lookup_key *key)
{
    key->file = walk->missing.file;
    const struct file_image *image = bpf_map_lookup_elem(&file_tables, key);
    if (image && !image_has_code_in(image, offset, walk->region.end - walk->region.start)) {
        key->file.mapped_offset = walk->missing.file.mapped_offset = offset;
        image = bpf_map_lookup_elem(&file_tables, key);
    }
    walk->region.kind = REGION_UNLOADED;
    if (image) {
        walk->region.kind = image->table.file ? REGION_FILE : REGION_GENERATED;
        walk->region.table = image->table;
        walk->region.file_offset = offset - image->start;
    }
}

/* Whether the region lies where another file's code would: within the program's, or just before the later
 * segments of some file. A JIT's memory may touch a library too, but only its first segment. */
WALK_INLINE bool is_among_segments(struct walk *walk, const struct inode *own)
{
    const struct mm_struct___program *mm = (const void *)walk->mm;
    __u64 end = walk->region.end;
    if (walk->region.start < BPF_CORE_READ(mm, end_code) && end > BPF_CORE_READ(mm, start_code))
        return own != BPF_CORE_READ(mm, exe_file, f_inode);
    for (__u32 piece = 0; piece < MAX_MOVED_PIECES; piece++) {
        const struct vm_area_struct *next = mapping_at(walk, end);
        if (!next)
            break;
        __u64 flags = READ_MEMBER(&walk->mapping_head, next, vm_flags);
        const struct inode *inode = private_inode(walk, next, flags);
        if (inode)
            return inode != own && READ_MEMBER(&walk->mapping_head, next, vm_pgoff);
        if (!(flags & VM_EXEC) && (flags & (VM_READ | VM_WRITE)) != VM_READ)
            break;
        end = READ_MEMBER(&walk->mapping_head, next, vm_end);
    }
    return false;
}

WALK_INLINE bool read_sample(struct walk *walk, __u64 address)
{
    return walk_read(walk, address & ~(CODE_SAMPLE_BYTES - 1), walk->missing.sample, CODE_SAMPLE_BYTES);
}

WALK_INLINE bool still_holds(struct walk *walk, const struct code_copy *copy)
{
    if (!read_sample(walk, copy->sample_address))
        return true;
    __u64 difference = 0;
    for (__u32 i = 0; i < CODE_SAMPLE_WORDS; i++)
        difference |= walk->missing.sample[i] ^ copy->sample[i];
    return difference == 0;
}

/* False if user space has yet to say whether the region holds a copy. */
WALK_INLINE bool describe_copy(struct walk *walk, __u64 address, union lookup_key *key)
{
    key->mapping = walk->missing.mapping;
    const struct code_copy *copy = bpf_map_lookup_elem(&code_copies, key);
    if (!copy || !still_holds(walk, copy))
        return false;
    if (address >= copy->start && address < copy->end) {
        const struct file_image *image = bpf_map_lookup_elem(&file_tables, &copy->identity);
        if (!image)
            return false;
        walk->region.start = copy->start;
        walk->region.end = copy->end;
        walk->region.file_offset = copy->image_offset;
        walk->region.table = image->table;
        walk->region.kind = REGION_FILE;
    } else if (address < copy->start) {
        walk->region.end = copy->start;
    } else if (copy->end) {
        walk->region.file_offset += copy->end - walk->region.start;
        walk->region.start = copy->end;
    }
    return true;
}

WALK_FUNCTION(int, walk_find_region, struct walk *walk, __u64 address)
{
    if (!walk)
        return 0;
    const struct vm_area_struct *mapping = mapping_at(walk, address);
    __u64 flags = mapping ? READ_MEMBER(&walk->mapping_head, mapping, vm_flags) : 0;
    if (!(flags & VM_EXEC)) {
        walk->region.end = 0;
        walk->region.kind = flags & VM_MAYSHARE ? REGION_SHARED_DATA : REGION_NO_CODE;
        return 0;
    }
    const struct inode *inode = private_inode(walk, mapping, flags);
    walk->missing.kind = MISSING_FILE;
    walk->missing.mapping.process = walk->process;
    walk->missing.mapping.start = walk->region.start = READ_MEMBER(&walk->mapping_head, mapping, vm_start);
    walk->missing.mapping.end = walk->region.end = READ_MEMBER(&walk->mapping_head, mapping, vm_end);
    walk->missing.mapping.inode_address = (__u64)inode;
    union lookup_key key;
    if (inode) {
        identify_file(&walk->missing.file, &walk->inode_head, inode);
        describe_file_region(walk, READ_MEMBER(&walk->mapping_head, mapping, vm_pgoff) << settings.page_shift,
                             &key);
    } else {
        describe_anonymous_region(walk);
    }
    /* A copy in a file with no name, such as a memfd, may well begin with the ELF header. */
    bool is_nameless = inode && !READ_MEMBER(&walk->inode_head, (const struct inode___links *)inode, i_nlink);
    if ((walk->region.kind == REGION_GENERATED || is_nameless) && is_among_segments(walk, inode) &&
        !describe_copy(walk, address, &key)) {
        walk->region.kind = REGION_UNLOADED;
        walk->missing.kind = MISSING_COPY;
    }
    if (walk->region.kind == REGION_UNLOADED)
        read_sample(walk, address);
    return 1;
}

/* The start of the mapping that holds the address, or 0. */
WALK_FUNCTION(__u64, find_mapping_start, struct walk *walk, __u64 address)
{
    const struct vm_area_struct *mapping = walk ? mapping_at(walk, address) : NULL;
    return mapping ? READ_MEMBER(&walk->mapping_head, mapping, vm_start) : 0;
}

/* The end of the mapping that holds the address, or 0. */
WALK_FUNCTION(__u64, find_mapping_end, struct walk *walk, __u64 address)
{
    const struct vm_area_struct *mapping = walk ? mapping_at(walk, address) : NULL;
    return mapping ? READ_MEMBER(&walk->mapping_head, mapping, vm_end) : 0;
}
