/* Converts a store of format version 1. Every page changes, so a copy is written and then takes the file's
 * name: at any moment the name leads to a whole store. */
#include "store/private.h"

#include "base/notice.h"

/* The copy would give checksums to damage too, so the original is verified first. The log's room may be what
 * the copy needs. */
static bool write_successor(struct files *files, struct database *database, GError **error)
{
    if (!database_verify(files->directory, error))
        return false;
    bool emptied = database_empty_log(database);
    if (!database_end(database, error))
        return false;
    if (!emptied)
        return fail(error, "a query or a full disk keeps its log from being emptied");
    g_autofree char *path = files_create_successor(files, error);
    return path && database_copy(database, path, error);
}

struct database *migration_open(struct files *files, GError **error)
{
    struct database *database = database_open(files->directory, DATABASE_CREATE, error);
    if (!database || database_has_checksums(database))
        return database;
    g_autoptr(GError) cause = NULL;
    bool written = write_successor(files, database, &cause);
    if (!written)
        database_keep_files(database);
    database_close(database);
    if (written && files_install_successor(files, &cause))
        notice("the store in %s now has checksums, in a format that earlier releases do not read",
               files->directory);
    files_remove_successor(files);
    if (cause && cause->domain == STORE_DAMAGED) {
        g_propagate_error(error, g_steal_pointer(&cause));
        return NULL;
    }
    if (cause)
        notice("the store stays without checksums until the next start: %s", cause->message);
    return database_open(files->directory, DATABASE_WRITE, error);
}
