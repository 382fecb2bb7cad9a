/* Finds, in the folders that the user names, the files that a profile's frames were compiled from.
 *
 * A profile's path is somebody else's text, so it is never opened. The folders are listed, and it is only
 * compared with what they hold. Links are not followed, and whatever is hidden or no regular file is passed
 * over. */
#pragma once

#include "base/error.h"

#define SOURCE_FOLDER_HELP "Show the text of lines from the source files in this folder (may repeat)"

struct source_match {
    const char *folder; /* one of those given; NULL if no file matches, or several do equally well */
    char *path;         /* within that folder */
    bool is_ambiguous;
    bool is_original; /* it is at the very path that the profile has */
};

/* A folder that cannot be listed is a usage error. `folders` may be NULL. */
bool source_folders_check(char *const *folders, GError **error);

/* An array with a struct source_match for each of the paths, which are printable (base/text.h). A file
 * matches if the path ends in the file's place in its folder, or that place ends in the path. The longest
 * common end wins, and then the first folder. */
GArray *source_search(char *const *folders, const char *const *paths, size_t count);

/* As rooted_open_file. */
int source_match_open(const struct source_match *match);
