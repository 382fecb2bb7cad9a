/* Finds the files that hold what was stripped from a binary. Each is checked to belong to it, by build ID or
 * else by checksum. `root_fd` is the process's root, which is searched before hearth's own, or -1. */
#pragma once

#include "object/elf/image.h"

/* By build ID under /usr/lib/debug, then by .gnu_debuglink beside `path`, then from the servers in
 * DEBUGINFOD_URLS if that is set. NULL when there is none. */
struct elf_image *debug_file_find(const struct elf_image *image, const char *path, int root_fd);

/* The file of DWARF that dwz made a debug file share with others (.gnu_debugaltlink), or NULL. */
struct elf_image *debug_file_find_shared(const struct elf_image *debug, int root_fd);

/* That file's build ID, and its likely path; both for g_free. NULL if `debug` shares nothing. */
char *debug_file_shared_link(const struct elf_image *debug, char **path);

/* Where a package would have put the debug file with this build ID, for g_free; NULL if that is too short. */
char *debug_file_installed_path(const char *build_id);

/* MiniDebugInfo: the compressed ELF file of symbols in .gnu_debugdata. */
struct elf_image *debug_file_unpack_mini(const struct elf_image *image, const struct elf_section *section,
                                         GError **error);
