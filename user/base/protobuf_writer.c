#include "base/protobuf_writer.h"

#include <string.h>

enum wire_type {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_BYTES = 2,
};

#define VARINT_MAX_BYTES 10

static void put_tag(GString *out, unsigned field, enum wire_type type)
{
    varint_append(out, (uint64_t)field << 3 | type);
}

void protobuf_put_uint(GString *out, unsigned field, uint64_t value)
{
    if (!value)
        return;
    put_tag(out, field, WIRE_VARINT);
    varint_append(out, value);
}

void protobuf_put_fixed64(GString *out, unsigned field, uint64_t value)
{
    if (!value)
        return;
    put_tag(out, field, WIRE_FIXED64);
    for (size_t i = 0; i < sizeof(value); i++)
        g_string_append_c(out, (char)(value >> 8 * i));
}

void protobuf_put_bytes(GString *out, unsigned field, const void *bytes, size_t size)
{
    put_tag(out, field, WIRE_BYTES);
    varint_append(out, size);
    g_string_append_len(out, bytes, (gssize)size);
}

void protobuf_put_string(GString *out, unsigned field, const char *text)
{
    protobuf_put_bytes(out, field, text, strlen(text));
}

size_t protobuf_begin(GString *out, unsigned field)
{
    put_tag(out, field, WIRE_BYTES);
    /* One byte is room for the length of most messages; protobuf_end moves a longer one along. */
    g_string_append_c(out, 0);
    return out->len;
}

void protobuf_end(GString *out, size_t begun)
{
    size_t size = out->len - begun;
    char more[VARINT_MAX_BYTES];
    gssize more_count = 0;
    out->str[begun - 1] = (char)((size & 0x7f) | (size >= 0x80 ? 0x80 : 0));
    for (size >>= 7; size; size >>= 7)
        more[more_count++] = (char)((size & 0x7f) | (size >= 0x80 ? 0x80 : 0));
    if (more_count)
        g_string_insert_len(out, (gssize)begun, more, more_count);
}
