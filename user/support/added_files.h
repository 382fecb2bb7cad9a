/* The user's own files in a bundle. A log usually lies where the profiled program can write, and hearth reads
 * it as root. So a symbolic link on the way to it is followed only if it is root's or the user's own, or if
 * its owner also owns the file. */
#pragma once

#include "support/archive.h"

/* Whether the file could be added now. */
bool added_file_check(const char *path, GError **error);

/* `paths` may be NULL. A file that cannot be had is listed as missing, with a notice. */
void bundle_add_user_files(struct bundle_archive *archive, char *const *paths);
