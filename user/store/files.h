/* A store's directory, for its writer: the lock, what has happened to the files, and moving them aside. */
#pragma once

#include <sys/stat.h>

#include "store/store.h"

/* Where a damaged database lies until the new one has taken over from it. */
#define FILES_JUST_DAMAGED "hearth.db.damaged"

enum store_file {
    STORE_FILE_DATABASE,
    STORE_FILE_LOG,
    STORE_FILE_LOG_INDEX,
    STORE_FILES,
};

struct files {
    char *directory;
    int directory_fd;               /* holds the lock */
    struct stat known[STORE_FILES]; /* as the writer left them */
};

/* Makes the directory if need be, and locks the one that is at the path now. */
bool files_lock(struct files *files, GError **error);
/* Makes an empty file for the database, unless there is one. Fails on damage that SQLite would not report. */
bool files_create(struct files *files, GError **error);

/* Call the first when the database has been opened, and the second after each use of it. That one is true if
 * the database's own file was written. */
void files_note_opened(struct files *files);
bool files_note_written(struct files *files);

enum files_change {
    FILES_UNCHANGED,
    FILES_EDITED,   /* another program wrote to them */
    FILES_EMPTIED,  /* the database was cut to nothing */
    FILES_LOG_GONE, /* the log or its index was removed or replaced */
    FILES_GONE,     /* so was the database, or a directory above it */
};
bool files_find_change(const struct files *files, enum files_change *change, GError **error);

/* Whether the database at the path is the one that was last opened. */
bool files_has_known_database(const struct files *files);
/* Removes the log, which SQLite would apply to any database that has taken the name. The second spares one
 * that has moved together with its database. */
void files_remove_log(struct files *files);
void files_remove_stray_log(struct files *files);

/* An empty file, for a database that is to replace this one. The path is for g_free. */
char *files_create_successor(struct files *files, GError **error);
void files_remove_successor(struct files *files);
/* In one step. The present database must be closed, with its log empty. */
bool files_install_successor(struct files *files, GError **error);

/* Fails while those set aside take `max_bytes` (0 for no limit) or are too many. */
bool files_check_room_aside(const struct files *files, int64_t max_bytes, GError **error);
/* Moves the closed database to FILES_JUST_DAMAGED. Finishes such a move if it was cut short. */
bool files_set_aside(struct files *files, GError **error);
bool files_has_just_damaged(const struct files *files);
/* Gives FILES_JUST_DAMAGED its lasting name, and returns that path for g_free. */
char *files_date_just_damaged(struct files *files, GError **error);

/* These two go by the path alone, so they are safe from any thread. */
int64_t files_size_bytes(const char *directory);
struct store_set_aside files_count_set_aside(const char *directory);
