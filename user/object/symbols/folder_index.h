/* The ELF files under some folders, by the build ID that each one holds. Names and places mean nothing, so a
 * .build-id tree and a debuginfod cache are folders like any other. */
#pragma once

#include "base/cleanup.h"
#include "base/error.h"

struct folder_index;

/* `folders` ends with NULL, or is NULL, and may also name single files. Fails if one cannot be read. */
struct folder_index *folder_index_create(char *const *folders, GError **error);
void folder_index_destroy(struct folder_index *index);
DEFINE_AUTO(folder_index, folder_index_destroy)

/* The paths that had this build ID, or NULL; they last until the next call. The folders are read at the first
 * call, and again once that is long ago. */
const GPtrArray *folder_index_find(struct folder_index *index, const char *build_id);
