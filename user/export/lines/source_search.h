/* Finds, in the folders that the user names, the files that a profile's frames were compiled from.
 *
 * A profile's path is somebody else's text, so it is never opened. The folders are listed, and it is only
 * compared with what they hold. Links are not followed, and whatever is hidden or no regular file is passed
 * over. The calls are guarded (base/guard.h), since a folder's file system may not answer. */
#pragma once

#include "base/error.h"

#define SOURCE_FOLDER_HELP "Show the text of lines from the source files in this folder (may repeat)"

struct source_match {
    const char *folder; /* one of those given; NULL if no file matches, or several do equally well */
    char *path;         /* within that folder */
    /* What the two paths do not have in common. Files that were moved together have the same. */
    char *move;
    bool is_ambiguous;
    bool covers_place; /* the profile's path ends in all of `path` */
    bool covers_path;  /* the file's own ends in all of the profile's */
    bool is_original;  /* it is at the very path that the profile has */
};

/* A folder that cannot be listed is a usage error, unless it may yet answer. `folders` may be NULL. */
bool source_folders_check(char *const *folders, GError **error);

/* An array with a struct source_match for each of the paths, which are printable (base/text.h). A file
 * matches if the path ends in the file's place in its folder, or that place ends in the path. The longest
 * common end wins, and then the first folder. It stops at a setback, and the result is then not to be used:
 * what was not listed may match better. */
GArray *source_search(char *const *folders, const char *const *paths, size_t count);

/* As guarded_open_file. */
int source_match_open(const struct source_match *match);
