/* A stream of untrusted bytes, read once from start to end through a window. After a failure the source
 * seems to have ended, and source_check gives the cause, so a reader may check once at the end. Error
 * messages leave the source's name for the caller to add. */
#pragma once

#include <sys/types.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "import/source/substring.h"

enum {
    SOURCE_MAX_LINE_BYTES = 16 << 20,
    /* Compressed input may expand to this size, or by this factor, whichever is more. */
    SOURCE_FREE_EXPANSION_BYTES = 256 << 20,
    SOURCE_MAX_EXPANSION_FACTOR = 500,
};

/* Gives up to `size` bytes; returns how many, 0 at the end, or -1 with the error set. */
typedef ssize_t (*source_read_fn)(void *context, void *buffer, size_t size, GError **error);

struct source;

/* The name is for messages. `release` may be NULL. */
struct source *source_create(const char *name, source_read_fn read, void *context, GDestroyNotify release);
/* "-" is standard input. */
struct source *source_open(const char *path, GError **error);
/* The bytes must outlive the source. */
struct source *source_over(const char *name, const void *bytes, size_t size);
void source_destroy(struct source *source);
DEFINE_AUTO(source, source_destroy)

const char *source_name(const struct source *source);
/* NULL unless the source is a regular file whose bytes are given as they stand. */
const char *source_path(const struct source *source);
/* Of the file or pipe beneath all filters. Any other source is this process's own. */
uid_t source_owner(const struct source *source);
bool source_check(const struct source *source, GError **error);

/* The bytes ahead: at least `wanted`, unless the source ends first. They stay until the next peek or read. */
struct substring source_peek(struct source *source, size_t wanted);
/* Passes over bytes that were peeked at, which held that many lines. */
void source_consume(struct source *source, size_t bytes, uint64_t lines);
/* How many bytes have been passed. */
uint64_t source_offset(const struct source *source);
/* Returns how many bytes were copied, 0 at the end. */
size_t source_read(struct source *source, void *buffer, size_t size);

/* The next line, without its LF or CRLF and without a byte order mark. */
bool source_line(struct source *source, struct substring *line);
/* Of the line last given, from 1. */
uint64_t source_line_number(const struct source *source);

/* Counts a line that could not be understood; the report is one notice, or nothing if there was none. */
void source_skip_line(struct source *source, uint64_t number);
void source_report_skipped(const struct source *source);

/* Puts a filter in front of what is left of the source. The filter reads from `*inner`, which the source
 * owns and which is set before the first read. */
void source_push_filter(struct source *source, struct source **inner, source_read_fn read, void *context,
                        GDestroyNotify release);
/* How many bytes have come from the file itself, beneath all filters. */
uint64_t source_raw_bytes(const struct source *source);
