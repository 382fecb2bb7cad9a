#include "support/archive.h"

#include <archive.h>
#include <archive_entry.h>
#include <jansson.h>
#include <string.h>
#include <sys/stat.h>

#include "base/atomic_file.h"
#include "base/notice.h"
#include "base/rooted.h"
#include "base/text.h"
#include "import/bundle/bundle.h"

enum {
    CHUNK_BYTES = 256 << 10,
    /* Files of /proc and /sys claim to be empty or one page long. */
    MAX_CLAIMED_BYTES = 64 << 10,
    MAX_UNSIZED_BYTES = 256 << 20,
};

struct bundle_archive {
    struct atomic_file *file;
    struct archive *tar;
    char *path;
    char *directory;
    json_t *contents, *missing, *notes;
    GError *failure;
};

static char *directory_name(const char *path)
{
    g_autofree char *name = g_path_get_basename(path);
    char *extension = g_strrstr(name, g_str_has_suffix(name, ".tgz") ? ".tgz" : ".tar.gz");
    if (extension)
        *extension = '\0';
    g_strcanon(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_.", '_');
    return g_ascii_isalnum(*name) ? g_steal_pointer(&name) : g_strdup("diag_hearth");
}

static void check(struct bundle_archive *archive, bool succeeded)
{
    if (!succeeded && !archive->failure)
        error_set(&archive->failure, HEARTH_ERROR_FAILED, "cannot write %s: %s", archive->path,
                  archive_errno(archive->tar) > 0 ? g_strerror(archive_errno(archive->tar))
                                                  : archive_error_string(archive->tar));
}

struct bundle_archive *bundle_archive_create(const char *path, GError **error)
{
    struct atomic_file *file = atomic_file_create(path, 0600, error);
    if (!file)
        return NULL;
    struct bundle_archive *archive = g_new(struct bundle_archive, 1);
    *archive = (struct bundle_archive){
        .file = file,
        .tar = archive_write_new(),
        .path = g_strdup(path),
        .directory = directory_name(path),
        .contents = json_array(),
        .missing = json_array(),
        .notes = json_array(),
    };
    archive_write_set_format_pax_restricted(archive->tar);
    archive_write_add_filter_gzip(archive->tar);
    archive_write_set_filter_option(archive->tar, "gzip", "compression-level", "3");
    archive_write_set_bytes_in_last_block(archive->tar, 1);
    check(archive, archive_write_open_FILE(archive->tar, atomic_file_stream(file)) == ARCHIVE_OK);
    bundle_add_text(archive, BUNDLE_VERSION_MEMBER, "the version of this format",
                    G_STRINGIFY(BUNDLE_VERSION) "\n");
    return archive;
}

void bundle_archive_destroy(struct bundle_archive *archive)
{
    if (!archive)
        return;
    archive_write_free(archive->tar);
    atomic_file_destroy(archive->file);
    json_decref(archive->contents);
    json_decref(archive->missing);
    json_decref(archive->notes);
    g_clear_error(&archive->failure);
    g_free(archive->directory);
    g_free(archive->path);
    g_free(archive);
}

static json_t *printable(const char *text)
{
    g_autofree char *safe = text_printable(text);
    return json_string(safe);
}

static void begin_member(struct bundle_archive *archive, const char *name, const char *what, int64_t size)
{
    g_autofree char *path = g_build_filename(archive->directory, name, NULL);
    struct archive_entry *entry = archive_entry_new();
    archive_entry_set_pathname(entry, path);
    archive_entry_set_mode(entry, S_IFREG | 0600);
    archive_entry_set_mtime(entry, time(NULL), 0);
    archive_entry_set_size(entry, size);
    /* A name that is not in the locale's character set earns a warning, and is written as it is. */
    check(archive, archive_write_header(archive->tar, entry) >= ARCHIVE_WARN);
    archive_entry_free(entry);
    json_array_append_new(archive->contents, json_pack("{so so sI}", "path", printable(name), "what",
                                                       printable(what), "bytes", (json_int_t)size));
}

void bundle_add_bytes(struct bundle_archive *archive, const char *name, const char *what, const void *bytes,
                      size_t size)
{
    begin_member(archive, name, what, (int64_t)size);
    check(archive, size == 0 || archive_write_data(archive->tar, bytes, size) == (la_ssize_t)size);
}

void bundle_add_text(struct bundle_archive *archive, const char *name, const char *what, const char *text)
{
    bundle_add_bytes(archive, name, what, text, strlen(text));
}

static void add_unsized(struct bundle_archive *archive, const char *name, const char *what, int fd,
                        char *chunk)
{
    g_autoptr(GString) all = g_string_new(NULL);
    ssize_t got = 0;
    while (all->len < MAX_UNSIZED_BYTES && (got = read(fd, chunk, CHUNK_BYTES)) > 0)
        g_string_append_len(all, chunk, got);
    if (got < 0)
        bundle_add_missing(archive, what, g_strerror(errno));
    else
        bundle_add_bytes(archive, name, what, all->str, all->len);
    if (got > 0)
        bundle_add_note(archive, "%s did not end, and is cut after %zu bytes", name, all->len);
}

void bundle_add_fd(struct bundle_archive *archive, const char *name, const char *what, int fd)
{
    g_autofree char *chunk = g_malloc(CHUNK_BYTES);
    struct stat info;
    if (fstat(fd, &info) != 0 || info.st_size <= MAX_CLAIMED_BYTES) {
        add_unsized(archive, name, what, fd, chunk);
        return;
    }
    begin_member(archive, name, what, info.st_size);
    for (off_t done = 0; done < info.st_size && !archive->failure;) {
        ssize_t got = pread(fd, chunk, (size_t)MIN(info.st_size - done, CHUNK_BYTES), done);
        if (got <= 0) {
            bundle_add_note(archive, "%s could be read only up to byte %jd; the rest is zeros", name,
                            (intmax_t)done);
            return;
        }
        check(archive, archive_write_data(archive->tar, chunk, (size_t)got) == got);
        done += got;
    }
}

bool bundle_add_path(struct bundle_archive *archive, const char *name, const char *what, const char *path)
{
    AUTO_FD fd = rooted_open_file(-1, path, 0);
    if (fd >= 0) {
        bundle_add_fd(archive, name, what, fd);
        return true;
    }
    g_autofree char *why =
        g_strdup_printf("%s: %s", path, errno == EINVAL ? "not a regular file" : g_strerror(errno));
    bundle_add_missing(archive, what, why);
    return false;
}

void bundle_add_missing(struct bundle_archive *archive, const char *what, const char *why)
{
    json_array_append_new(archive->missing,
                          json_pack("{so so}", "what", printable(what), "why", printable(why)));
}

void bundle_add_note(struct bundle_archive *archive, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    notice("%s", text);
    json_array_append_new(archive->notes, printable(text));
}

bool bundle_archive_commit(struct bundle_archive *archive, GError **error)
{
    json_t *manifest =
        json_pack("{si ss sO sO sO}", "format", BUNDLE_VERSION, "hearth", HEARTH_VERSION, "contents",
                  archive->contents, "missing", archive->missing, "notes", archive->notes);
    g_autofree char *text = json_dumps(manifest, JSON_INDENT(2)), *line = g_strconcat(text, "\n", NULL);
    json_decref(manifest);
    bundle_add_text(archive, "manifest.json", "this manifest", line);
    check(archive, archive_write_close(archive->tar) == ARCHIVE_OK);
    return archive->failure ? fail(error, "%s", archive->failure->message)
                            : atomic_file_commit(archive->file, error);
}
