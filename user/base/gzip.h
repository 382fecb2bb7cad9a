/* Compresses bytes in memory, in the gzip format. */
#pragma once

#include <glib.h>

/* Favours speed over size. The same bytes always give the same result. */
GBytes *gzip_compress(const void *bytes, size_t size);

/* The same for bytes that are made piece by piece. */
struct gzip_stream;

struct gzip_stream *gzip_stream_create(int level);
/* Empties `piece`, which another thread compresses while the caller makes the next. */
void gzip_stream_add(struct gzip_stream *stream, GString *piece);
/* Compresses the last piece, and frees the stream. */
GBytes *gzip_stream_finish(struct gzip_stream *stream, const GString *piece);
