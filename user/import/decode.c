#include "import/decode.h"

#include "base/notice.h"

#define ZLIB_CONST
#include <zlib.h>

enum {
    MAX_GZIP_LAYERS = 3,
    GZIP_WINDOW_BITS = 16 + MAX_WBITS,
    HEAD_BYTES = 64 << 10,
    LONGEST_UTF8_BYTES = 4,
};

struct gunzip {
    struct source *inner;
    z_stream stream;
    bool between_members;
    uint64_t expanded_bytes;
};

static bool at_gzip(struct source *source)
{
    return span_starts(source_peek(source, 3), "\x1f\x8b\x08");
}

static bool inflate_some(struct gunzip *gunzip, GError **error)
{
    struct span ahead = source_peek(gunzip->inner, 1);
    z_stream *stream = &gunzip->stream;
    uInt offered = (uInt)MIN(ahead.length, UINT_MAX);
    stream->next_in = (const Bytef *)ahead.text;
    stream->avail_in = offered;
    int status = inflate(stream, Z_NO_FLUSH);
    source_consume(gunzip->inner, offered - stream->avail_in, 0);
    gunzip->between_members = status == Z_STREAM_END;
    if (status == Z_STREAM_END)
        inflateReset(stream);
    else if (status == Z_BUF_ERROR)
        return source_check(gunzip->inner, error) && fail(error, "the gzip data is cut short");
    else if (status != Z_OK)
        return fail(error, "the gzip data is damaged (%s)", stream->msg ? stream->msg : zError(status));
    return true;
}

/* Zeros are a tape's padding. */
static bool pass_trailer(struct source *source, GError **error)
{
    for (struct span ahead; (ahead = source_peek(source, 1)).length;
         source_consume(source, ahead.length, 0)) {
        if (ahead.text[0] || memcmp(ahead.text, ahead.text + 1, ahead.length - 1) != 0) {
            notice("%s: what follows its gzip data is not gzip, and is left out", source_name(source));
            break;
        }
    }
    return source_check(source, error);
}

static ssize_t read_gzip(void *context, void *buffer, size_t size, GError **error)
{
    struct gunzip *gunzip = context;
    gunzip->stream.next_out = buffer;
    gunzip->stream.avail_out = (uInt)size;
    while (gunzip->stream.avail_out == size) {
        if (gunzip->between_members && !at_gzip(gunzip->inner))
            return pass_trailer(gunzip->inner, error) ? 0 : -1;
        if (!inflate_some(gunzip, error))
            return -1;
    }
    size -= gunzip->stream.avail_out;
    gunzip->expanded_bytes += size;
    if (gunzip->expanded_bytes > SOURCE_FREE_EXPANSION_BYTES &&
        gunzip->expanded_bytes / SOURCE_MAX_EXPANSION_FACTOR > source_raw_bytes(gunzip->inner)) {
        error_set(error, HEARTH_ERROR_FAILED,
                  "it expands past the limit of %d times its size; if that is right, unpack it first",
                  SOURCE_MAX_EXPANSION_FACTOR);
        return -1;
    }
    return (ssize_t)size;
}

static void release_gzip(void *context)
{
    struct gunzip *gunzip = context;
    inflateEnd(&gunzip->stream);
    g_free(gunzip);
}

void decode_gzip(struct source *source)
{
    for (int layer = 0; layer < MAX_GZIP_LAYERS && at_gzip(source); layer++) {
        struct gunzip *gunzip = g_new0(struct gunzip, 1);
        if (inflateInit2(&gunzip->stream, GZIP_WINDOW_BITS) != Z_OK)
            g_error("out of memory for zlib");
        source_push_filter(source, &gunzip->inner, read_gzip, gunzip, release_gzip);
    }
}

struct text_filter {
    struct source *inner;
    bool big_endian;
};

static gunichar utf16_unit(const struct text_filter *filter, const char *at)
{
    const uint8_t *bytes = (const uint8_t *)at;
    return (gunichar)(filter->big_endian ? bytes[0] << 8 | bytes[1] : bytes[1] << 8 | bytes[0]);
}

/* By hand because iconv stops at half a surrogate pair, which a log that was cut or joined may well hold. */
static ssize_t read_utf16(void *context, void *buffer, size_t size, GError **error)
{
    struct text_filter *filter = context;
    struct span ahead = source_peek(filter->inner, 4);
    size_t used = 0, written = 0;
    while (used + 2 <= ahead.length && written + LONGEST_UTF8_BYTES <= size) {
        gunichar character = utf16_unit(filter, ahead.text + used);
        bool whole_pair = used + 4 <= ahead.length;
        if (!whole_pair && used)
            break;
        gunichar next = whole_pair ? utf16_unit(filter, ahead.text + used + 2) : 0;
        used += 2;
        if ((character & 0xfc00) == 0xd800 && (next & 0xfc00) == 0xdc00) {
            character = 0x10000 + ((character & 0x3ff) << 10 | (next & 0x3ff));
            used += 2;
        } else if ((character & 0xf800) == 0xd800) {
            character = 0xfffd;
        }
        written += (size_t)g_unichar_to_utf8(character, (char *)buffer + written);
    }
    source_consume(filter->inner, used, 0);
    return written || source_check(filter->inner, error) ? (ssize_t)written : -1;
}

static ssize_t read_cr_lines(void *context, void *buffer, size_t size, GError **error)
{
    struct text_filter *filter = context;
    char *text = buffer;
    size = source_read(filter->inner, text, size);
    for (size_t i = 0; i < size; i++) {
        if (text[i] == '\r')
            text[i] = '\n';
    }
    return size || source_check(filter->inner, error) ? (ssize_t)size : -1;
}

/* Without a byte order mark, UTF-16 shows as a NUL beside nearly every character. */
static bool is_utf16(struct span head, bool *big_endian)
{
    *big_endian = span_starts(head, "\xfe\xff");
    if (*big_endian || span_starts(head, "\xff\xfe"))
        return true;
    size_t units = MIN(head.length / 2, 256), zeros[2] = {0, 0};
    for (size_t i = 0; i < units * 2; i++)
        zeros[i % 2] += head.text[i] == '\0';
    *big_endian = zeros[0] > zeros[1];
    return MAX(zeros[0], zeros[1]) > units * 3 / 4 && MIN(zeros[0], zeros[1]) <= units / 16;
}

static void push_text_filter(struct source *source, source_read_fn read, bool big_endian)
{
    struct text_filter *filter = g_new0(struct text_filter, 1);
    filter->big_endian = big_endian;
    source_push_filter(source, &filter->inner, read, filter, g_free);
}

void decode_text(struct source *source)
{
    bool big_endian;
    if (is_utf16(source_peek(source, HEAD_BYTES), &big_endian))
        push_text_filter(source, read_utf16, big_endian);
    struct span head = span_trim_end(source_peek(source, HEAD_BYTES));
    if (span_first(head, '\r') && !span_first(head, '\n'))
        push_text_filter(source, read_cr_lines, false);
    if (span_starts(source_peek(source, 3), "\xef\xbb\xbf"))
        source_consume(source, 3, 0);
}
