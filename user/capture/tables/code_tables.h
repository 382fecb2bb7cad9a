/* The files that the walker knows, and their unwind tables in the kernel. A table is built once for a file,
 * whichever processes map it, and is evicted when the file is out of use or the room is needed. */
#pragma once

#include "capture/load/programs.h"
#include "capture/tables/open_objects.h"
#include "object/elf/search.h"

struct code_file {
    uint32_t number;
    struct file_image image;
    struct file_identity identity;
    char *path;
    /* NULL if it could not be read, or is no ELF file. To read it, get it from code_tables_open_object. */
    struct object_file *object;
    GPtrArray *nodes;  /* copies of the nodes in the kernel; any may be NULL */
    bool is_stand_in;  /* for a file that could not be opened, until one can */
    bool is_published; /* the kernel has taken its entry */
    /* Its file system may have been unmounted, after which its identity can be another file's. So the kernel
     * has its table but no entry for it, until a file of that identity is seen to hold the same. */
    bool is_dormant;
    struct elf_free_range searched; /* of a file's first image: for those further in */
    int64_t used_ns;
    int64_t walked_ns;  /* in user space */
    int64_t evicted_ns; /* it is kept a little longer, for the records that are on their way */
};

/* Where an address of a mapping lies in the file's image. */
static inline uint64_t code_file_offset(const struct code_file *file, const struct mapping *mapping,
                                        uint64_t address)
{
    return address - mapping->start + mapping->file_offset - file->image.start;
}

/* Whether it has an object that must be opened before it is read. */
bool code_file_is_closed(const struct code_file *file);

struct code_tables;

struct code_tables *code_tables_create(struct capture_bpf *skeleton, const struct limits *limits,
                                       GError **error);
void code_tables_destroy(struct code_tables *tables);

/* These return NULL for generated code, and for a file that could not be opened. */
struct code_file *code_tables_for_mapping(struct code_tables *tables, pid_t pid,
                                          const struct mapping *mapping);
struct code_file *code_tables_for_path(struct code_tables *tables, pid_t pid, const char *path);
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

/* Evicts what no process has mapped for a while, and keeps the files' symbols within their limit. */
void code_tables_sweep(struct code_tables *tables, struct process_table *processes);
