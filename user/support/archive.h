/* Writes a bundle: a gzipped tar file of one directory, which only its owner may read. It keeps the manifest
 * of what went in, and of what could not be had. docs/support.md describes the format. */
#pragma once

#include "base/cleanup.h"
#include "base/error.h"

struct bundle_archive;

struct bundle_archive *bundle_archive_create(const char *path, GError **error);
/* Without a commit, nothing is left behind. */
void bundle_archive_destroy(struct bundle_archive *archive);
DEFINE_AUTO(bundle_archive, bundle_archive_destroy)

/* `name` is the path within the bundle, and `what` describes it in the manifest. Failures to write are
 * reported by the commit. */
void bundle_add_bytes(struct bundle_archive *archive, const char *name, const char *what, const void *bytes,
                      size_t size);
void bundle_add_text(struct bundle_archive *archive, const char *name, const char *what, const char *text);
/* A regular file, as long as it is now, or a file of /proc or /sys. */
void bundle_add_fd(struct bundle_archive *archive, const char *name, const char *what, int fd);
/* If it cannot be opened, it is listed as missing, and the result is false. */
bool bundle_add_path(struct bundle_archive *archive, const char *name, const char *what, const char *path);

void bundle_add_missing(struct bundle_archive *archive, const char *what, const char *why);
/* Something that the sender should do or know. It is also given as a notice. */
void bundle_add_note(struct bundle_archive *archive, const char *format, ...) G_GNUC_PRINTF(2, 3);

bool bundle_archive_commit(struct bundle_archive *archive, GError **error);
