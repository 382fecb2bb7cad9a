#include "import/source/decode.h"

#include <inttypes.h>

#include "base/notice.h"

#define ZLIB_CONST
#include <zlib.h>

enum {
    MAX_GZIP_LAYERS = 3,
    GZIP_WINDOW_BITS = 16 + MAX_WBITS,
    HEAD_BYTES = 64 << 10,
    LONGEST_UTF16_BYTES = 4,
};

struct gunzip {
    struct source *inner;
    z_stream stream;
    bool between_members;
    uint64_t expanded_bytes;
};

static bool at_gzip(struct source *source)
{
    return substring_starts(source_peek(source, 3), "\x1f\x8b\x08");
}

static bool inflate_some(struct gunzip *gunzip, GError **error)
{
    struct substring ahead = source_peek(gunzip->inner, 1);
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
    for (struct substring ahead; (ahead = source_peek(source, 1)).length;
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

static bool begins_pair(gunichar2 unit)
{
    return (unit & 0xfc00) == 0xd800;
}

/* `taken` counts the units before the end, a last pair's first half, or the damage. This converter of GLib's
 * needs none of the C library's modules, but stops at a NUL. */
static bool append_utf16(GString *text, const gunichar2 *units, size_t count, size_t *taken)
{
    for (*taken = 0; *taken < count; ++*taken) {
        glong used = 0;
        g_autofree char *part = g_utf16_to_utf8(units + *taken, (glong)(count - *taken), &used, NULL, NULL);
        *taken += (size_t)used;
        if (!part) {
            *taken -= used > 0 && begins_pair(units[*taken - 1]);
            return false;
        }
        g_string_append(text, part);
        if (*taken == count || units[*taken] != 0)
            return count - *taken <= 1;
        g_string_append_c(text, '\0');
    }
    return true;
}

static ssize_t read_utf16(void *context, void *buffer, size_t size, GError **error)
{
    struct text_filter *filter = context;
    struct substring ahead = source_peek(filter->inner, LONGEST_UTF16_BYTES);
    if (!source_check(filter->inner, error))
        return -1;
    /* UTF-8 takes at most three bytes for a unit. */
    size_t count = MIN(ahead.length / 2, size / 3), taken;
    g_autofree gunichar2 *units = g_memdup2(ahead.text, count * 2);
    for (size_t i = 0; i < count; i++)
        units[i] = filter->big_endian ? GUINT16_FROM_BE(units[i]) : GUINT16_FROM_LE(units[i]);
    g_autoptr(GString) text = g_string_new(NULL);
    if (!append_utf16(text, units, count, &taken)) {
        error_set(error, HEARTH_ERROR_FAILED,
                  "its UTF-16 text cannot be read at byte %" PRIu64 ": half of a character is missing",
                  source_offset(filter->inner) + taken * 2);
        return -1;
    }
    if (ahead.length && !taken)
        notice("%s: it is cut short within a character; what precedes that is read",
               source_name(filter->inner));
    memcpy(buffer, text->str, text->len);
    source_consume(filter->inner, taken * 2, 0);
    return (ssize_t)text->len;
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
static bool is_utf16(struct substring head, bool *big_endian)
{
    *big_endian = substring_starts(head, "\xfe\xff");
    if (*big_endian || substring_starts(head, "\xff\xfe"))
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
    struct substring head = substring_trim_end(source_peek(source, HEAD_BYTES));
    if (substring_first(head, '\r') && !substring_first(head, '\n'))
        push_text_filter(source, read_cr_lines, false);
    if (substring_starts(source_peek(source, 3), "\xef\xbb\xbf"))
        source_consume(source, 3, 0);
}
