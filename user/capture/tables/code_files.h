/* The files that the walker knows, and the room that their unwind tables and symbols take.
 *
 * A table that samples use is never evicted for another. A newcomer takes the room of idle ones, and failing
 * that goes without: walks end in it, marked, until a later window finds room. Symbols can be read again at
 * little cost, so the least recently read give way. */
#pragma once

#include "capture/tables/open_objects.h"
#include "capture/tables/unwind_store.h"
#include "object/elf/search.h"

struct code_file {
    uint32_t number;
    struct file_image image;
    struct file_identity identity;
    char *path;
    /* NULL if it could not be read, or is no ELF file. To read it, get it from code_tables_open_object. */
    struct object_file *object;
    struct interpreter_layout *interpreter; /* NULL unless it holds one, and has its table */
    size_t node_count;                      /* in the kernel */
    size_t rule_count;
    /* Not 0 if its table found no room, so that walks end in it. SIZE_MAX if it is too large to build. */
    size_t wanted_nodes;
    size_t header_bytes; /* as the tables' pool has been charged */
    bool is_stand_in;    /* for a file that could not be opened, until one can */
    bool is_published;   /* the kernel has taken its entry */
    /* Its file system may have been unmounted, after which its identity can be another file's. So the kernel
     * has its table but no entry for it, until a file of that identity is seen to hold the same. */
    bool is_dormant;
    struct elf_free_range searched; /* of a file's first image: for those further in */
    int64_t used_ns;                /* by a sample, for the last time that is known of */
    int64_t read_ns;                /* its object, for the last time */
    int64_t evicted_ns;             /* it is kept a little longer, for the records that are on their way */
};

/* Where an address of a mapping lies in the file's image. */
static inline uint64_t code_file_offset(const struct code_file *file, const struct mapping *mapping,
                                        uint64_t address)
{
    return address - mapping->start + mapping->file_offset - file->image.start;
}

/* Whether it has an object that must be opened before it is read. */
bool code_file_is_closed(const struct code_file *file);

struct code_files;

/* Holds the vDSO from the start. `store` and `open_objects` must outlive the result. */
struct code_files *code_files_create(struct unwind_store *store, struct open_objects *open_objects,
                                     const struct limits *limits, size_t most_files);
void code_files_destroy(struct code_files *files);

/* Takes over the text. Each is said once, and only so many. */
void code_files_say_once(struct code_files *files, char *text);

/* Takes over `object`, which may be NULL, and builds its table if `is_code`. NULL after a setback, which may
 * have cut the table short. The walker does not know of the file until it is entered. */
struct code_file *code_files_add(struct code_files *files, const char *path, struct object_file *object,
                                 bool is_code);
void code_files_enter(struct code_files *files, struct code_file *file, const struct file_identity *identity);
/* Until that succeeds, each sample in the file sends its stack to be walked here, and leads to another try.
 */
void code_files_publish(struct code_files *files, struct code_file *file);
void code_files_make_dormant(struct code_files *files, struct code_file *file);
void code_files_evict(struct code_files *files, struct code_file *file);

struct code_file *code_files_by_identity(const struct code_files *files,
                                         const struct file_identity *identity);
/* Evicted ones too. */
struct code_file *code_files_by_number(const struct code_files *files, uint32_t number);
/* Those that have been entered and not evicted, the least recently used first. */
GPtrArray *code_files_list(const struct code_files *files);

/* Its object is about to be read, and keeps its symbols until another is. */
void code_files_begin_reading(struct code_files *files, struct code_file *file);

/* After each window. Evicts what is not in the set `mapped` and has not been used for a while, gives a table
 * another chance where there is room for it now, and keeps the symbols within their limit. */
void code_files_sweep(struct code_files *files, GHashTable *mapped);
