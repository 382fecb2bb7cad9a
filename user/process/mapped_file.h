/* The files that processes have mapped as code, each kept once and held open, so that it can still be read
 * after it is deleted or replaced, or its process has gone. */
#pragma once

#include <stdint.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/error.h"

/* What the kernel says of a mapping's file. On most file systems that fits one file only. On btrfs it fits
 * one in each subvolume, and on an overlay both the lower file and its copy in each upper layer. */
struct file_reference {
    uint64_t device;
    uint64_t inode;
    const char *path; /* as the process sees it */
};

/* What the kernel adds to the path of a file that has been deleted. */
#define DELETED_SUFFIX " (deleted)"

struct mapped_files;

struct mapped_file {
    struct file_reference reference;
    bool is_namesake;     /* another file was opened under its reference first */
    int fd;               /* -1 until it has been opened */
    int error;            /* why that last failed: an errno, or ESTALE if what is there is another file */
    struct stat status;   /* when it was opened */
    uint32_t code_number; /* for the table's user; 0 at first */
    unsigned users;
    struct mapped_files *owner;
};

/* Whether the kernel would describe a mapping of `fd` with that device and inode. An overlay shows stat other
 * numbers than those of the file behind it, which mappings may be described by. */
typedef bool backing_file_test(int fd, const struct file_reference *reference, void *data);

/* `is_backed_by` may be NULL. */
struct mapped_files *mapped_files_create(backing_file_test *is_backed_by, void *data);
/* Every file must have been released. */
void mapped_files_destroy(struct mapped_files *files);

/* The first file that was seen under that reference, unless it has been changed since. */
struct mapped_file *mapped_files_acquire(struct mapped_files *files, const struct file_reference *reference);
/* The program that a process runs, opened; or NULL. */
struct mapped_file *mapped_files_acquire_program(struct mapped_files *files, pid_t pid);
struct mapped_file *mapped_file_share(struct mapped_file *file);
/* Accepts NULL. */
void mapped_file_release(struct mapped_file *file);

/* Whether it is open, and no other file can have its reference. */
bool mapped_file_is_certain(const struct mapped_file *file);

/* Whether it may hold something other than what a process that started at that time has mapped. Writing to a
 * file of an overlay makes a copy, which is all that can be opened from then on, while mappings keep the
 * original. */
bool mapped_file_may_be_newer(const struct mapped_file *file, int64_t started_unix_ns);

/* These two open `*file`, if what they find is still the file that was mapped at `mapped_ns` (on the
 * monotonic clock; 0 for a mapping that is there now). If it is open and they find a namesake, they exchange
 * it for that. Through the mapping itself, which works for a deleted file too while the process lives, or
 * else by its path: */
bool mapped_file_open(struct mapped_file **file, pid_t pid, uint64_t start, uint64_t end, int64_t mapped_ns);
/* Only by its path, under a process's root, or hearth's own for PID 0: */
bool mapped_file_open_path(struct mapped_file **file, pid_t pid, int64_t mapped_ns);

/* Exchanges `*file` for one that nobody shares and that is not open: for a mapping whose contents turn out
 * not to be those of the file that can be opened. */
void mapped_file_disown(struct mapped_file **file);

/* Why it cannot be used, as a clause: "it has been deleted". */
const char *mapped_file_trouble(const struct mapped_file *file);
