/* Unwind tables as the walker searches them: each file's rows form a tree of nodes of one size, kept in a
 * hash map, so that tables come and go without arrays to size or compact. */
#pragma once

#include "include/unwind_row.h"

/* With its key and the map's own header, a node fills one 4 KiB allocation. */
#define UNWIND_NODE_ROWS 496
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
    __u64 inode;
    __u64 size;
    __u64 modified_ns;
    __u32 device;
    __u32 generation;
};

struct file_table {
    __u32 file;   /* its number in stack words; 0 for what is no ELF file, and is treated as generated code */
    __u32 levels; /* 0 when it has no rows */
};
