/* The files that the walker knows, and their unwind tables in the kernel. A table is built once for a file,
 * whichever processes map it, and is evicted when the file is out of use or the room is needed. */
#pragma once

#include "capture/programs.h"
#include "object/object_file.h"
#include "process/process_table.h"

struct code_file {
    uint32_t number;
    struct file_table table;
    struct file_identity identity;
    char *path;
    struct object_file *object; /* NULL if it could not be read, or is no ELF file */
    GPtrArray *nodes;           /* copies of the nodes in the kernel; any may be NULL */
    bool is_stand_in;           /* for a file that could not be opened, until one can */
    int64_t used_ns;
    int64_t walked_ns;  /* in user space */
    int64_t evicted_ns; /* it is kept a little longer, for the records that are on their way */
};

struct code_tables;

struct code_tables *code_tables_create(struct capture_bpf *skeleton, const struct limits *limits,
                                       GError **error);
void code_tables_destroy(struct code_tables *tables);

/* These return NULL for generated code, and for a file that could not be opened. */
struct code_file *code_tables_for_mapping(struct code_tables *tables, pid_t pid,
                                          const struct mapping *mapping);
struct code_file *code_tables_for_path(struct code_tables *tables, const char *path);
struct code_file *code_tables_by_number(struct code_tables *tables, uint32_t number);

/* Sees to it that the walker will not ask again about the file that it met in this mapping. */
void code_tables_answer(struct code_tables *tables, const struct process *process,
                        const struct mapping *mapping, const struct file_identity *identity);

const struct unwind_node *code_tables_node(struct code_tables *tables, uint32_t file, uint32_t node);
const struct unwind_rule *code_tables_rule(const struct code_tables *tables, uint32_t rule);

/* Evicts what no process has mapped for a while, and keeps the files' symbols within their limit. */
void code_tables_sweep(struct code_tables *tables, struct process_table *processes);
