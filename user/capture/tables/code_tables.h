/* From a process's mapping to the file that the walker knows, which is opened and read on first need. A table
 * is built once for a file, whichever processes map it. */
#pragma once

#include "capture/tables/code_files.h"

struct code_tables;
struct walkers;

struct code_tables *code_tables_create(struct capture_bpf *skeleton, struct walkers *walkers,
                                       const struct limits *limits, GError **error);
void code_tables_destroy(struct code_tables *tables);

/* These return NULL for generated code, and for a file that could not be opened. */
struct code_file *code_tables_for_mapping(struct code_tables *tables, pid_t pid,
                                          const struct mapping *mapping);
struct code_file *code_tables_for_path(struct code_tables *tables, pid_t pid, const char *path);
/* Counts as a use, which keeps its table from being evicted. */
struct code_file *code_tables_by_number(struct code_tables *tables, uint32_t number);

/* The file's object, open until another few have been opened. If it has been closed, its file is sought
 * among the known mappings, first of `process`. NULL, with a notice, if that cannot be had. */
struct object_file *code_tables_open_object(struct code_tables *tables, struct process_table *processes,
                                            struct code_file *file, struct process *process);
/* Gives the notice for the setback that reading the file's object has just had. */
void code_tables_tell_of_setback(struct code_tables *tables, const struct code_file *file);

/* Three ways to see to it that the walker will not ask again about a file that it met in this mapping. The
 * first is false if the mapping's file has another identity, or is not open. */
bool code_tables_confirm(struct code_tables *tables, pid_t pid, const struct mapping *mapping,
                         const struct file_identity *identity);
/* For an open file that is known to hold the same as the one that was met. */
bool code_tables_identify_as(struct code_tables *tables, pid_t pid, const struct mapping *mapping,
                             const struct file_identity *identity);
/* For one that is not open. Unless its table is there already, the user is told why; and with `for_good`,
 * walks end in it from now on. */
void code_tables_do_without(struct code_tables *tables, const struct mapping *mapping,
                            const struct file_identity *identity, bool for_good);

/* As code_files_say_once. */
void code_tables_say_once(struct code_tables *tables, char *text);
/* Gives the notice for a file that is not open. */
void code_tables_tell_of_unread(struct code_tables *tables, const struct mapped_file *file);

void code_tables_put_copy(struct code_tables *tables, const struct mapping_key *key,
                          const struct code_copy *copy);

/* What the walker would know a mapping of the descriptor by. */
bool code_tables_identify(const struct code_tables *tables, int fd, struct file_identity *identity);
/* As backing_file_test. */
bool code_tables_is_backed_by(const struct code_tables *tables, int fd,
                              const struct file_reference *reference);

const struct unwind_node *code_tables_node(struct code_tables *tables, uint32_t file, uint32_t node);
const struct unwind_rule *code_tables_rule(const struct code_tables *tables, uint32_t rule);

/* Closes all files, and those of `processes` too, whose users had left by that time. Their tables stay. */
void code_tables_let_go(struct code_tables *tables, struct process_table *processes, int64_t time_ns);

/* As code_files_sweep. */
void code_tables_sweep(struct code_tables *tables, struct process_table *processes);
