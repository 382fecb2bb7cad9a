/* The files whose code a process has mapped at this moment. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

struct object_file;

struct mapped_code_file {
    char *path;     /* as the process sees it, without " (deleted)" */
    char *identity; /* device and inode, as a key */
    uint64_t device, inode;
    uint64_t start, end;  /* of its first executable mapping */
    uint64_t file_offset; /* of `start` */
    bool deleted;
};

struct mapped_code {
    GPtrArray *files;         /* struct mapped_code_file, each once, in order of address */
    uint64_t anonymous_bytes; /* executable memory with no file: generated code */
};

bool mapped_code_read(pid_t pid, struct mapped_code *code, GError **error);
void mapped_code_clear(struct mapped_code *code);
typedef struct mapped_code MappedCode;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(MappedCode, mapped_code_clear)

/* A descriptor of its own for reading, by mapped_file_open; or -1. Root can open even a deleted file. */
int mapped_code_open(pid_t pid, const struct mapped_code_file *code, GError **error);
/* The same as an object, with no root of the process's in which to seek a debug file. */
struct object_file *mapped_code_open_object(pid_t pid, const struct mapped_code_file *code, GError **error);
