#include "base/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

#define GZIP_WRAPPER 16
#define MEMORY_LEVEL 8
#define STEP_BYTES ((size_t)1 << 30) /* zlib counts in 32 bits */

GBytes *gzip_compress(const void *bytes, size_t size)
{
    z_stream stream = {.next_in = bytes};
    if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + GZIP_WRAPPER, MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        g_error("no memory for compressing");
    size_t capacity = deflateBound(&stream, size);
    unsigned char *packed = g_malloc(capacity);
    stream.next_out = packed;
    for (int status = Z_OK; status == Z_OK;) {
        size_t left = size - stream.total_in;
        stream.avail_in = MIN(left, STEP_BYTES);
        stream.avail_out = MIN(capacity - stream.total_out, STEP_BYTES);
        status = deflate(&stream, left <= STEP_BYTES ? Z_FINISH : Z_NO_FLUSH);
    }
    size_t packed_size = stream.total_out;
    deflateEnd(&stream);
    return g_bytes_new_take(g_realloc(packed, packed_size), packed_size);
}
