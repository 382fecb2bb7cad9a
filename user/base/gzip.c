#include "base/gzip.h"

#include <stdbool.h>
#define ZLIB_CONST
#include <zlib.h>

#define GZIP_WRAPPER 16
#define MEMORY_LEVEL 8
#define OUTPUT_STEP_BYTES 65536
#define STEP_BYTES ((size_t)1 << 30) /* zlib counts in 32 bits */

struct gzip_stream {
    z_stream zlib;
    GString *packed;
    GString *piece; /* that `thread` is at work on */
    GThread *thread;
};

struct gzip_stream *gzip_stream_create(int level)
{
    struct gzip_stream *stream = g_new0(struct gzip_stream, 1);
    if (deflateInit2(&stream->zlib, level, Z_DEFLATED, MAX_WBITS + GZIP_WRAPPER, MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        g_error("no memory for compressing");
    stream->packed = g_string_new(NULL);
    stream->piece = g_string_new(NULL);
    return stream;
}

static void deflate_all(struct gzip_stream *stream, const void *bytes, size_t left, bool last)
{
    z_stream *zlib = &stream->zlib;
    zlib->next_in = bytes;
    do {
        size_t used = stream->packed->len, offered = MIN(left, STEP_BYTES);
        zlib->avail_in = offered;
        zlib->next_out = (Bytef *)g_string_set_size(stream->packed, used + OUTPUT_STEP_BYTES)->str + used;
        zlib->avail_out = OUTPUT_STEP_BYTES;
        deflate(zlib, last && offered == left ? Z_FINISH : Z_NO_FLUSH);
        left -= offered - zlib->avail_in;
        g_string_truncate(stream->packed, used + OUTPUT_STEP_BYTES - zlib->avail_out);
    } while (left > 0 || zlib->avail_out == 0);
}

static void *deflate_piece(void *data)
{
    struct gzip_stream *stream = data;
    deflate_all(stream, stream->piece->str, stream->piece->len, false);
    return NULL;
}

void gzip_stream_add(struct gzip_stream *stream, GString *piece)
{
    g_clear_pointer(&stream->thread, g_thread_join);
    g_string_append_len(g_string_truncate(stream->piece, 0), piece->str, (gssize)piece->len);
    g_string_truncate(piece, 0);
    stream->thread = g_thread_try_new("hearth-gzip", deflate_piece, stream, NULL);
    if (!stream->thread)
        deflate_piece(stream);
}

static GBytes *finish(struct gzip_stream *stream, const void *bytes, size_t size)
{
    g_clear_pointer(&stream->thread, g_thread_join);
    deflate_all(stream, bytes, size, true);
    deflateEnd(&stream->zlib);
    size_t packed_size = stream->packed->len;
    GBytes *packed =
        g_bytes_new_take(g_realloc(g_string_free(stream->packed, FALSE), packed_size), packed_size);
    g_string_free(stream->piece, TRUE);
    g_free(stream);
    return packed;
}

GBytes *gzip_stream_finish(struct gzip_stream *stream, const GString *piece)
{
    return finish(stream, piece->str, piece->len);
}

GBytes *gzip_compress(const void *bytes, size_t size)
{
    return finish(gzip_stream_create(Z_BEST_SPEED), bytes, size);
}
