/* A file that appears whole or not at all, and under sudo belongs to the user who ran sudo. The path "-" is
 * standard output; devices and pipes, which cannot be replaced, are written in place. */
#pragma once

#include <stdio.h>
#include <sys/types.h>

#include "base/cleanup.h"
#include "base/error.h"

struct atomic_file;

/* `mode` is narrowed by the umask. */
struct atomic_file *atomic_file_create(const char *path, mode_t mode, GError **error);
FILE *atomic_file_stream(struct atomic_file *file);

/* Reports any write error on the stream, then puts the file in place. */
bool atomic_file_commit(struct atomic_file *file, GError **error);

/* Without a commit, nothing is left behind. */
void atomic_file_destroy(struct atomic_file *file);
DEFINE_AUTO(atomic_file, atomic_file_destroy)

/* Whether `path` could be written now. Changes nothing. */
bool atomic_file_check(const char *path, GError **error);
