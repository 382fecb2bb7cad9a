#include "store/files.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>

#include "base/units.h"
#include "store/database.h"
#include "store/log_damage.h"

#define SET_ASIDE_PREFIX "damaged-"
#define SUCCESSOR_FILE DATABASE_FILE ".new"

enum {
    MOST_SET_ASIDE = 16,
};

static const char *const names[STORE_FILES] = {DATABASE_FILE, DATABASE_FILE "-wal", DATABASE_FILE "-shm"};

/* As fail_errno, with the domain that the cause calls for. */
static bool fail_to(GError **error, const char *action, const char *path)
{
    int cause = errno;
    g_set_error(error, store_domain_of_errno(cause), HEARTH_ERROR_FAILED, "cannot %s %s: %s", action, path,
                g_strerror(cause));
    return false;
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* All zero if there is no such file. */
static struct stat status_at(int directory_fd, const char *name)
{
    struct stat status;
    return fstatat(directory_fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0 ? status : (struct stat){0};
}

static bool holds_the_path(const struct files *files)
{
    struct stat held, named;
    return fstat(files->directory_fd, &held) == 0 && stat(files->directory, &named) == 0 &&
           is_same_file(&held, &named);
}

bool files_lock(struct files *files, GError **error)
{
    if (files->directory_fd >= 0 && holds_the_path(files))
        return true;
    fd_close(&files->directory_fd);
    if (g_mkdir_with_parents(files->directory, 0700) != 0)
        return fail_to(error, "make the store's directory", files->directory);
    AUTO_FD fd = open(files->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return fail_to(error, "open the store's directory", files->directory);
    if (flock(fd, LOCK_EX | LOCK_NB) == 0) {
        files->directory_fd = fd_steal(&fd);
        return true;
    }
    if (errno != EWOULDBLOCK)
        return fail_to(error, "lock the store in", files->directory);
    g_set_error(error, STORE_OBSTRUCTED, HEARTH_ERROR_FAILED,
                "another agent is using the store in %s; stop it, or give this one its own --store",
                files->directory);
    return false;
}

static bool is_empty_directory(const char *path)
{
    g_autoptr(GDir) listing = g_dir_open(path, 0, NULL);
    return listing && !g_dir_read_name(listing);
}

/* It opens no file that exists: closing one would drop the locks that this process's queries hold on it. */
static bool create_private(struct files *files, const char *name)
{
    AUTO_FD fd = openat(files->directory_fd, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return fd >= 0;
}

/* SQLite gives its other files the database's mode. A directory that holds other things is not ours to close.
 */
bool files_create(struct files *files, GError **error)
{
    struct stat status;
    if (is_empty_directory(files->directory) && fstat(files->directory_fd, &status) == 0 &&
        !(status.st_mode & S_ISVTX))
        fchmod(files->directory_fd, 0700);
    if ((!create_private(files, DATABASE_FILE) && errno != EEXIST) ||
        fstatat(files->directory_fd, DATABASE_FILE, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return fail_to(error, "open " DATABASE_FILE " in", files->directory);
    if (!S_ISREG(status.st_mode) || status.st_uid != geteuid())
        return fail(error, "%s/" DATABASE_FILE " is not a plain file of the user that the agent runs as",
                    files->directory);
    bool has_only_log = !status.st_size && status_at(files->directory_fd, names[STORE_FILE_LOG]).st_size;
    if (!has_only_log && !log_is_damaged(files->directory))
        return true;
    g_set_error(error, STORE_DAMAGED, HEARTH_ERROR_FAILED, "the store in %s is damaged: %s", files->directory,
                has_only_log ? "only its log is left" : "the latest windows cannot be read from its log");
    return false;
}

/* The store may have been restored from a copy with wider modes. */
void files_note_opened(struct files *files)
{
    for (enum store_file file = 0; file < STORE_FILES; file++) {
        fchmodat(files->directory_fd, names[file], 0600, AT_SYMLINK_NOFOLLOW);
        files->known[file] = status_at(files->directory_fd, names[file]);
    }
}

static bool was_edited(const struct stat *now, const struct stat *known)
{
    return now->st_size != known->st_size || now->st_mtim.tv_sec != known->st_mtim.tv_sec ||
           now->st_mtim.tv_nsec != known->st_mtim.tv_nsec;
}

/* Readers write to the log's index too, so only the other two are followed. */
bool files_note_written(struct files *files)
{
    struct stat before = files->known[STORE_FILE_DATABASE];
    for (enum store_file file = 0; file < STORE_FILE_LOG_INDEX; file++) {
        struct stat status = status_at(files->directory_fd, names[file]);
        if (is_same_file(&status, &files->known[file]))
            files->known[file] = status;
    }
    return was_edited(&files->known[STORE_FILE_DATABASE], &before);
}

/* False, with errno, when the system cannot tell whether the file is there. */
static bool read_status(const char *directory, enum store_file file, struct stat *status)
{
    g_autofree char *path = g_build_filename(directory, names[file], NULL);
    if (lstat(path, status) == 0)
        return true;
    *status = (struct stat){0};
    return errno == ENOENT || errno == ENOTDIR;
}

bool files_find_change(const struct files *files, enum files_change *change, GError **error)
{
    *change = FILES_UNCHANGED;
    for (enum store_file file = 0; file < STORE_FILES; file++) {
        struct stat now;
        if (!read_status(files->directory, file, &now))
            return fail_to(error, "look at the store in", files->directory);
        enum files_change found = FILES_UNCHANGED;
        if (!now.st_ino || !is_same_file(&now, &files->known[file]))
            found = file == STORE_FILE_DATABASE ? FILES_GONE : FILES_LOG_GONE;
        else if (file != STORE_FILE_LOG_INDEX && was_edited(&now, &files->known[file]))
            found = file == STORE_FILE_DATABASE && now.st_size == 0 ? FILES_EMPTIED : FILES_EDITED;
        *change = MAX(*change, found);
    }
    return true;
}

bool files_has_known_database(const struct files *files)
{
    struct stat now;
    return read_status(files->directory, STORE_FILE_DATABASE, &now) &&
           is_same_file(&now, &files->known[STORE_FILE_DATABASE]);
}

static bool is_in_held_directory(const struct files *files, enum store_file file)
{
    struct stat status = status_at(files->directory_fd, names[file]);
    return is_same_file(&status, &files->known[file]);
}

void files_remove_log(struct files *files)
{
    for (enum store_file file = STORE_FILE_LOG; file < STORE_FILES; file++) {
        if (is_in_held_directory(files, file))
            unlinkat(files->directory_fd, names[file], 0);
    }
}

void files_remove_stray_log(struct files *files)
{
    if (!is_in_held_directory(files, STORE_FILE_DATABASE))
        files_remove_log(files);
}

void files_remove_successor(struct files *files)
{
    static const char *const leftovers[] = {SUCCESSOR_FILE "-journal", SUCCESSOR_FILE "-wal",
                                            SUCCESSOR_FILE "-shm", SUCCESSOR_FILE};
    for (size_t i = 0; i < G_N_ELEMENTS(leftovers); i++)
        unlinkat(files->directory_fd, leftovers[i], 0);
}

char *files_create_successor(struct files *files, GError **error)
{
    files_remove_successor(files);
    if (create_private(files, SUCCESSOR_FILE))
        return g_build_filename(files->directory, SUCCESSOR_FILE, NULL);
    fail_to(error, "make " SUCCESSOR_FILE " in", files->directory);
    return NULL;
}

/* A query that still reads the old database must not share a log with the new one. */
bool files_install_successor(struct files *files, GError **error)
{
    int directory_fd = files->directory_fd;
    AUTO_FD fd = openat(directory_fd, SUCCESSOR_FILE, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || fsync(fd) != 0)
        return fail_to(error, "write " SUCCESSOR_FILE " in", files->directory);
    unlinkat(directory_fd, names[STORE_FILE_LOG], 0);
    unlinkat(directory_fd, names[STORE_FILE_LOG_INDEX], 0);
    if (renameat(directory_fd, SUCCESSOR_FILE, directory_fd, DATABASE_FILE) != 0 || fsync(directory_fd) != 0)
        return fail_to(error, "replace " DATABASE_FILE " in", files->directory);
    return true;
}

int64_t files_size_bytes(const char *directory)
{
    int64_t bytes = 0;
    for (enum store_file file = 0; file < STORE_FILES; file++) {
        struct stat status;
        read_status(directory, file, &status);
        bytes += status.st_size;
    }
    return bytes;
}

struct store_set_aside files_count_set_aside(const char *directory)
{
    struct store_set_aside found = {0};
    g_autoptr(GDir) listing = g_dir_open(directory, 0, NULL);
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        if (!g_str_has_prefix(name, SET_ASIDE_PREFIX))
            continue;
        g_autofree char *path = g_build_filename(directory, name, NULL);
        found.stores++;
        found.bytes += files_size_bytes(path);
    }
    return found;
}

bool files_check_room_aside(const struct files *files, int64_t max_bytes, GError **error)
{
    struct store_set_aside found = files_count_set_aside(files->directory);
    if (found.stores < MOST_SET_ASIDE && (!max_bytes || found.bytes < max_bytes))
        return true;
    g_autofree char *size = format_size(found.bytes);
    g_set_error(error, STORE_OBSTRUCTED, HEARTH_ERROR_FAILED,
                "no new store is started until some of %s/" SET_ASIDE_PREFIX "* (%s) are removed",
                files->directory, size);
    return false;
}

/* The database goes last, so that once it is there the move is complete. */
bool files_set_aside(struct files *files, GError **error)
{
    int directory_fd = files->directory_fd;
    AUTO_FD aside_fd = -1;
    if (mkdirat(directory_fd, FILES_JUST_DAMAGED, 0700) == 0 || errno == EEXIST)
        aside_fd = openat(directory_fd, FILES_JUST_DAMAGED, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (aside_fd < 0)
        return fail_to(error, "set aside the damaged store in", files->directory);
    if (status_at(aside_fd, DATABASE_FILE).st_ino)
        return true;
    for (int file = STORE_FILES - 1; file >= 0; file--) {
        if (renameat(directory_fd, names[file], aside_fd, names[file]) != 0 && errno != ENOENT)
            return fail_to(error, "set aside the damaged store in", files->directory);
    }
    return (fsync(aside_fd) == 0 && fsync(directory_fd) == 0) ||
           fail_to(error, "set aside the damaged store in", files->directory);
}

bool files_has_just_damaged(const struct files *files)
{
    return S_ISDIR(status_at(files->directory_fd, FILES_JUST_DAMAGED).st_mode);
}

char *files_date_just_damaged(struct files *files, GError **error)
{
    g_autoptr(GDateTime) now = g_date_time_new_now_utc();
    g_autofree char *stem = g_date_time_format(now, SET_ASIDE_PREFIX "%Y%m%dT%H%M%SZ");
    g_autofree char *name = g_strdup(stem);
    for (int number = 2; status_at(files->directory_fd, name).st_ino; number++) {
        g_free(name);
        name = g_strdup_printf("%s-%d", stem, number);
    }
    if (renameat(files->directory_fd, FILES_JUST_DAMAGED, files->directory_fd, name) == 0)
        return g_build_filename(files->directory, name, NULL);
    fail_to(error, "name the damaged store in", files->directory);
    return NULL;
}
