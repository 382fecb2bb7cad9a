/* Finds the best file for a build ID, on a machine that need not have the program: in the user's folders,
 * under /usr/lib/debug, and on debuginfod's servers. Whatever its source, a file is used only if it holds
 * that build ID when it is opened. The last ones stay open. */
#pragma once

#include "object/object_file.h"

struct symbol_files;

/* `folders` ends with NULL, or is NULL. Fails if one cannot be read. */
struct symbol_files *symbol_files_create(char *const *folders, GError **error);
void symbol_files_destroy(struct symbol_files *files);
DEFINE_AUTO(symbol_files, symbol_files_destroy)

/* False if there is no folder and no server: the user has then asked for nothing. */
bool symbol_files_are_wanted(const struct symbol_files *files);

/* For a server, where each use is for somebody else, who waits: notices are few, and given each time, and a
 * use leaves the downloads that it has no time for to later ones. */
void symbol_files_answer_requests(struct symbol_files *files);

/* One thread at a time is between these two, and may call what follows. `missing` is of sentences, the most
 * important first; the user is told those that are new. */
void symbol_files_begin(struct symbol_files *files);
void symbol_files_end(struct symbol_files *files, const GPtrArray *missing);

struct build_request {
    const char *build_id; /* any text; only hexadecimal finds something */
    const char *module;   /* for notices */
    bool needs_names;     /* so that a file without DWARF helps too */
    bool needs_layout;
};

struct build {
    struct object_file *object; /* or NULL */
    bool has_dwarf;
    char *missing_shared_id; /* the build ID of dwz's file, if that is needed and was not found */
    GArray *layout;          /* as in object/elf/layout.h */
    uint64_t fixed_entry;    /* the first instruction of a program that is not position-independent, or 0 */
};

/* Never NULL. It lasts until the next call. */
const struct build *symbol_files_find(struct symbol_files *files, const struct build_request *request);
