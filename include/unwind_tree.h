/* Unwind tables as the walker searches them: each file's rows form a tree of nodes of one size, kept in a
 * hash map, so that tables come and go without arrays to size or compact. */
#pragma once

#include "include/unwind_row.h"

/* With its key and the map's own header, a node fills one 4 KiB allocation. */
#define UNWIND_NODE_ROWS 496
#define UNWIND_NODE_BYTES 4096
#define UNWIND_TREE_MAX_LEVELS 3
/* Rules are shared by all files. Rule 0 is UNWIND_NONE, and rule 1 UNWIND_UNSUPPORTED. */
#define UNWIND_MAX_RULES 32768
#define UNWIND_RULE_UNSUPPORTED 1

/* In a leaf a row's `rule` indexes the rules; above, it is the number of the node below. Unused rows are all
 * ones. */
struct unwind_node {
    struct unwind_row rows[UNWIND_NODE_ROWS];
};

struct unwind_node_key {
    __u32 file;
    __u32 node; /* 0 is the root */
};

/* A file and its contents, as the kernel's inode tells them from all others. */
struct file_identity {
    /* The subvolumes of a btrfs share a device and repeat inode numbers, but two inodes never lie at one
     * address. It lasts while anybody has the file open. */
    __u64 inode_address;
    __u64 inode;
    __u64 size;
    __u64 modified_ns;
    __u64 changed_ns; /* which, unlike the time of modification, no program can put back */
    /* 0 for the ELF image at the file's start. For one further in, the offset of the mapping that led to it.
     */
    __u64 mapped_offset;
    __u32 device;
    __u32 generation;
};

struct file_table {
    __u32 file;   /* its number in stack words; 0 for what is no ELF file, and is treated as generated code */
    __u32 levels; /* 0 when it has no rows */
};

/* An ELF image in a file, by offsets in that file. Stack words and rows count from the image's start. */
struct file_image {
    struct file_table table;
    __u64 start;
    __u64 code_start;
    __u64 code_end;
};

static inline int image_has_code_in(const struct file_image *image, __u64 offset, __u64 size)
{
    return offset < image->code_end && offset + size > image->code_start;
}

/* An executable mapping in one process. */
struct mapping_key {
    __u64 process;
    __u64 start;
    __u64 end;
    __u64 inode_address; /* 0 for anonymous memory */
};

#define CODE_SAMPLE_WORDS 8
#define CODE_SAMPLE_BYTES (8ULL * CODE_SAMPLE_WORDS)

/* Which part of a mapping holds a copy of a file's code; `start` and `end` are 0 if none does. That is
 * believed while the bytes at `sample_address` stay what they were. */
struct code_copy {
    struct file_identity identity;
    __u64 start;
    __u64 end;
    __u64 image_offset; /* of `start` */
    __u64 sample_address;
    __u64 sample[CODE_SAMPLE_WORDS];
};

enum missing_kind {
    MISSING_LAYOUT, /* of a process that runs generated code */
    MISSING_FILE,
    MISSING_COPY, /* whether a mapping that lies among a file's segments is a copy of its code */
};

/* What a walk stopped for want of. For a layout, only the kind is set. */
struct missing_code {
    __u64 kind; /* enum missing_kind */
    struct file_identity file;
    struct mapping_key mapping;
    /* The aligned bytes around the address, since the process may be gone before anybody else can read them.
     * Zero if they were not in memory. */
    __u64 sample[CODE_SAMPLE_WORDS];
};
