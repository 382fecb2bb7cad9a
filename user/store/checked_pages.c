#include "store/checked_pages.h"

#include <glib.h>
#include <stdint.h>
#include <string.h>
#include <xxhash.h>

/* From SQLite's file format. */
enum {
    FILE_HEADER_BYTES = 100,
    LOG_HEADER_BYTES = 32,
    FRAME_HEADER_BYTES = 24,
    CHANGE_COUNTER_AT = 24,
    SCHEMA_COOKIE_AT = 40,
    USER_VERSION_AT = 60,
    LAST_WRITER_AT = 92,
};

#define CONTENT_BYTES (DATABASE_PAGE_BYTES - PAGE_TRAILER_BYTES)

struct page {
    uint8_t content[CONTENT_BYTES];
    uint32_t checksum[2];
    uint32_t balance[2];
};
_Static_assert(sizeof(struct page) == DATABASE_PAGE_BYTES, "the trailer ends the page");

/* Lies after the system's file, whose table of methods it replaces. */
struct checked_file {
    sqlite3_io_methods methods;
    const sqlite3_io_methods *system;
    bool is_log, has_checksums, read_failed;
};

struct checked_vfs {
    sqlite3_vfs vfs;
    sqlite3_vfs *system;
};

static struct checked_file *checked_file_of(sqlite3_file *file)
{
    return (struct checked_file *)file->pMethods;
}

/* The page's number is part of it, so a page in the wrong place does not match. Left out are the fields that
 * SQLite's backup rewrites in its copy, none of which describes the data. */
static uint64_t checksum_of(const struct page *page, uint32_t number)
{
    if (number != 1)
        return XXH3_64bits_withSeed(page->content, CONTENT_BYTES, number);
    struct page first = *page;
    memset(first.content + CHANGE_COUNTER_AT, 0, sizeof(uint32_t));
    memset(first.content + SCHEMA_COOKIE_AT, 0, sizeof(uint32_t));
    memset(first.content + LAST_WRITER_AT, 0, FILE_HEADER_BYTES - LAST_WRITER_AT);
    return XXH3_64bits_withSeed(first.content, CONTENT_BYTES, number);
}

static bool matches(const struct page *page, uint32_t number)
{
    uint64_t checksum = checksum_of(page, number);
    return memcmp(page->checksum, &checksum, sizeof(checksum)) == 0;
}

/* SQLite has summed a page for its log before it gets here: s0 += x + s1, s1 += y + s0 for each pair of
 * words. The last pair takes back what the checksum adds to both sums, so that recovery accepts the frame.
 * Without checksums in the log, any other program that emptied it would leave pages with none. */
static void seal(struct page *page, uint32_t number)
{
    uint32_t x = page->checksum[0], y = page->checksum[1];
    uint64_t checksum = checksum_of(page, number);
    memcpy(page->checksum, &checksum, sizeof(checksum));
    uint32_t x_change = page->checksum[0] - x, y_change = page->checksum[1] - y;
    page->balance[0] -= 2 * x_change + y_change;
    page->balance[1] -= x_change + y_change;
}

/* SQLite would turn EIO into SQLITE_CORRUPT, though the next read may well succeed. */
static int read_unchecked(sqlite3_file *file, void *bytes, int size, sqlite3_int64 offset)
{
    struct checked_file *checked = checked_file_of(file);
    int status = checked->system->xRead(file, bytes, size, offset);
    if (status == SQLITE_OK || status == SQLITE_IOERR_SHORT_READ)
        return status;
    checked->read_failed = true;
    return SQLITE_IOERR_READ;
}

/* In the log, a page follows a header that starts with its number, and is written after it. */
static int find_number(sqlite3_file *file, sqlite3_int64 offset, uint32_t *number)
{
    if (!checked_file_of(file)->is_log) {
        *number = (uint32_t)(offset / DATABASE_PAGE_BYTES + 1);
        return SQLITE_OK;
    }
    int status = read_unchecked(file, number, sizeof(*number), offset - FRAME_HEADER_BYTES);
    *number = GUINT32_FROM_BE(*number);
    return status == SQLITE_IOERR_SHORT_READ ? SQLITE_IOERR_DATA : status;
}

static bool is_whole_page(const struct checked_file *checked, int size, sqlite3_int64 offset)
{
    if (size != DATABASE_PAGE_BYTES)
        return false;
    if (checked->is_log)
        return (offset - LOG_HEADER_BYTES) % (FRAME_HEADER_BYTES + size) == FRAME_HEADER_BYTES;
    return offset % size == 0;
}

static int read_page(sqlite3_file *file, struct page *page, sqlite3_int64 offset)
{
    int status = read_unchecked(file, page, sizeof(*page), offset);
    if (status == SQLITE_IOERR_SHORT_READ)
        return SQLITE_IOERR_DATA;
    uint32_t number = 0;
    if (status == SQLITE_OK)
        status = find_number(file, offset, &number);
    if (status != SQLITE_OK)
        return status;
    return matches(page, number) ? SQLITE_OK : SQLITE_IOERR_DATA;
}

/* Some builds of SQLite read a large row straight from its pages, without their ends. */
static int read_part_of_page(sqlite3_file *file, void *bytes, int size, sqlite3_int64 offset)
{
    struct page page;
    sqlite3_int64 skipped = offset % DATABASE_PAGE_BYTES;
    if (skipped + size > DATABASE_PAGE_BYTES)
        return SQLITE_IOERR_DATA;
    int status = read_page(file, &page, offset - skipped);
    memcpy(bytes, (const uint8_t *)&page + skipped, (size_t)size);
    return status;
}

/* The file's header is first read with no lock held, and later again with its page. The log's other reads are
 * of headers and whole frames, which SQLite verifies. */
static int read_checked(sqlite3_file *file, void *bytes, int size, sqlite3_int64 offset)
{
    const struct checked_file *checked = checked_file_of(file);
    if (!checked->has_checksums || offset + size <= FILE_HEADER_BYTES)
        return read_unchecked(file, bytes, size, offset);
    if (is_whole_page(checked, size, offset))
        return read_page(file, bytes, offset);
    if (checked->is_log)
        return read_unchecked(file, bytes, size, offset);
    return read_part_of_page(file, bytes, size, offset);
}

static int write_sealed(sqlite3_file *file, const void *bytes, int size, sqlite3_int64 offset)
{
    const struct checked_file *checked = checked_file_of(file);
    if (!checked->has_checksums || !is_whole_page(checked, size, offset))
        return checked->system->xWrite(file, bytes, size, offset);
    uint32_t number;
    int status = find_number(file, offset, &number);
    if (status != SQLITE_OK)
        return status;
    struct page page;
    memcpy(&page, bytes, sizeof(page));
    seal(&page, number);
    return checked->system->xWrite(file, &page, size, offset);
}

static int open_file(sqlite3_vfs *vfs, const char *name, sqlite3_file *file, int flags, int *opened_flags)
{
    sqlite3_vfs *system = ((struct checked_vfs *)vfs)->system;
    int status = system->xOpen(system, name, file, flags, opened_flags);
    if (status != SQLITE_OK || !(flags & (SQLITE_OPEN_MAIN_DB | SQLITE_OPEN_WAL)))
        return status;
    struct checked_file *checked = (struct checked_file *)((char *)file + system->szOsFile);
    *checked = (struct checked_file){
        .methods = *file->pMethods,
        .system = file->pMethods,
        .is_log = flags & SQLITE_OPEN_WAL,
        .has_checksums = sqlite3_uri_boolean(name, "checksums", true),
    };
    checked->methods.xRead = read_checked;
    checked->methods.xWrite = write_sealed;
    /* Version 3 would let SQLite map the file, and read past the checks. */
    checked->methods.iVersion = MIN(checked->methods.iVersion, 2);
    file->pMethods = &checked->methods;
    return SQLITE_OK;
}

static void *register_vfs(G_GNUC_UNUSED void *unused)
{
    struct checked_vfs *checked = g_new(struct checked_vfs, 1);
    checked->system = sqlite3_vfs_find("unix");
    checked->vfs = *checked->system;
    checked->vfs.zName = "hearth";
    checked->vfs.szOsFile += (int)sizeof(struct checked_file);
    checked->vfs.xOpen = open_file;
    sqlite3_vfs_register(&checked->vfs, false);
    return checked;
}

const char *checked_pages_vfs(void)
{
    static GOnce once = G_ONCE_INIT;
    const struct checked_vfs *checked = g_once(&once, register_vfs, NULL);
    return checked->vfs.zName;
}

static bool read_failed(sqlite3 *connection, int which_file)
{
    sqlite3_file *file = NULL;
    sqlite3_file_control(connection, "main", which_file, (void *)&file);
    return file && file->pMethods && file->pMethods->xRead == read_checked &&
           checked_file_of(file)->read_failed;
}

bool checked_pages_read_failed(sqlite3 *connection)
{
    return read_failed(connection, SQLITE_FCNTL_FILE_POINTER) ||
           read_failed(connection, SQLITE_FCNTL_JOURNAL_POINTER);
}

bool checked_pages_had_version(sqlite3 *connection, uint32_t version)
{
    sqlite3_file *file = NULL;
    sqlite3_file_control(connection, "main", SQLITE_FCNTL_FILE_POINTER, (void *)&file);
    struct page first;
    if (read_unchecked(file, &first, sizeof(first), 0) != SQLITE_OK)
        return false;
    memcpy(first.content + USER_VERSION_AT, &(uint32_t){GUINT32_TO_BE(version)}, sizeof(version));
    return matches(&first, 1);
}
