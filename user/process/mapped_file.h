/* The files that processes have mapped as code, each kept once and held open, so that it can still be read
 * after it is deleted or replaced, or its process has gone. */
#pragma once

#include <stdint.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/error.h"

/* What the kernel says of a mapping's file. */
struct file_reference {
    uint64_t device;
    uint64_t inode;
    const char *path; /* as the process sees it */
};

struct mapped_files;

struct mapped_file {
    struct file_reference reference;
    int fd;               /* -1 until it has been opened */
    struct stat status;   /* when it was opened */
    uint32_t code_number; /* for the table's user; 0 at first */
    unsigned users;
    struct mapped_files *owner;
};

struct mapped_files *mapped_files_create(void);
/* Every file must have been released. */
void mapped_files_destroy(struct mapped_files *files);

/* The file is new if the one held under that reference has been written to since. */
struct mapped_file *mapped_files_acquire(struct mapped_files *files, const struct file_reference *reference);
struct mapped_file *mapped_file_share(struct mapped_file *file);
/* Accepts NULL. */
void mapped_file_release(struct mapped_file *file);

/* Opens it through the mapping itself, which works for a deleted file too, while the process lives. */
bool mapped_file_open_mapping(struct mapped_file *file, pid_t pid, uint64_t start, uint64_t end);
/* Opens it by its path under a process's root, or hearth's own for PID 0, if what is there is still the file
 * that was mapped at that time (on the monotonic clock). */
bool mapped_file_open_path(struct mapped_file *file, pid_t pid, int64_t mapped_ns);
