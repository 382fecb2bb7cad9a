/* Names afterwards: a native frame that had no name when it was recorded, or only a symbol table's, has kept
 * its build ID and its address. With that build's file it becomes what it would have been with the file at
 * hand. */
#pragma once

#include "profile/model/profile.h"
#include "symbolize/symbol_files.h"

#define SYMBOLS_OPTION(folders)                                                                              \
    {                                                                                                        \
        "symbols", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, folders,                                               \
            "Name native frames from the programs and debug files under DIR (may repeat)", "DIR"             \
    }

/* Replaces the profile if any frame gains by it, and tells of the builds that are still missing. Does nothing
 * if `files` or the profile is NULL, or the user has asked for no symbols. Safe from any thread. */
void name_afterwards(struct symbol_files *files, struct profile **profile);
