/* The files that processes have mapped as code, each kept once. A file is held open, so that it can still be
 * read after it is deleted or replaced, or its process has gone. When descriptors are short, the least
 * recently used are closed, and are opened again through their users. */
#pragma once

#include <stdint.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/memory_pool.h"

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

/* A mapping that leads to a file. */
struct file_user {
    pid_t pid;
    int64_t mapped_ns; /* on the monotonic clock; 0 for one that was found in /proc */
    uint64_t start;
    uint64_t end;
};

struct mapped_file {
    struct file_reference reference;
    bool is_namesake;      /* another file was opened under its reference first */
    bool is_found;         /* it has been opened, and not been let go since */
    bool is_disowned;      /* it is never to be looked for */
    int fd;                /* -1 while it is closed; see mapped_file_fd */
    int error;             /* why it last failed: an errno, or ESTALE if what is there is another file */
    struct stat status;    /* when it was found */
    struct file_user user; /* through which, and so on whose mount, it is held */
    uint32_t code_number;  /* for the table's user; 0 at first */
    bool lacks_go;         /* likewise */
    unsigned shares;
    GList place; /* among the open ones */
    struct mapped_files *owner;
};

/* Whether the kernel would describe a mapping of `fd` with that device and inode. An overlay shows stat other
 * numbers than those of the file behind it, which mappings may be described by. */
typedef bool backing_file_test(int fd, const struct file_reference *reference, void *data);

/* `is_backed_by` may be NULL. `pool` is charged for the files, and for the address spaces that map them. */
struct mapped_files *mapped_files_create(backing_file_test *is_backed_by, void *data,
                                         struct memory_pool *pool);
struct memory_pool *mapped_files_pool(const struct mapped_files *files);
/* Every file must have been released. */
void mapped_files_destroy(struct mapped_files *files);

/* The first file that was seen under that reference, unless it has been changed since. */
struct mapped_file *mapped_files_acquire(struct mapped_files *files, const struct file_reference *reference);
/* The program that a process runs, opened; or NULL. */
struct mapped_file *mapped_files_acquire_program(struct mapped_files *files, pid_t pid);
struct mapped_file *mapped_file_share(struct mapped_file *file);
/* Accepts NULL. */
void mapped_file_release(struct mapped_file *file);

/* A descriptor that lasts until several other files have been used, or -1. */
int mapped_file_fd(struct mapped_file *file);

/* Whether it has been found, and no other file can have its reference. */
bool mapped_file_is_certain(const struct mapped_file *file);

/* Whether it may hold something other than what a process that started at that time has mapped. Writing to a
 * file of an overlay makes a copy, which is all that can be opened from then on, while mappings keep the
 * original. */
bool mapped_file_may_be_newer(struct mapped_file *file, int64_t started_unix_ns);

/* These two open `*file`, if what they find is still the file that the user mapped. If it has been found
 * before and they find a namesake, they exchange it for that. Through the mapping itself, which works for a
 * deleted file too while the process lives, or else by its path: */
bool mapped_file_open(struct mapped_file **file, const struct file_user *user);
/* Only by its path, under the root of process `root_pid`, or hearth's own for 0: */
bool mapped_file_open_path(struct mapped_file **file, const struct file_user *user, pid_t root_pid);

/* Holds it through another user from now on. False if that does not lead to it. */
bool mapped_file_hand_over(struct mapped_file *file, const struct file_user *user);
/* Closes it for good. Its inode's number may then pass to another file, so later mappings do not share it. */
void mapped_file_let_go(struct mapped_file *file);
/* Those that have been found, until one is released. */
GPtrArray *mapped_files_list_found(const struct mapped_files *files);

/* Exchanges `*file` for one that nobody shares and that is not open: for a mapping whose contents turn out
 * not to be those of the file that can be opened. */
void mapped_file_disown(struct mapped_file **file);

/* Why it cannot be used, as a clause: "it has been deleted". */
const char *mapped_file_trouble(const struct mapped_file *file);
/* The same for a value of `error`. */
const char *mapped_file_describe_error(int error);
