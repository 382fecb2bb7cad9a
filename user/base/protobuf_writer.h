/* Writes protobuf's wire format into a GString. A field whose value is the default (zero) is left out, except
 * for strings and messages, whose place in a repeated field matters. The values of a packed field are bare
 * varints. */
#pragma once

#include "base/varint.h"

/* For int64, uint64, uint32, bool and enum fields. */
void protobuf_put_uint(GString *out, unsigned field, uint64_t value);
void protobuf_put_fixed64(GString *out, unsigned field, uint64_t value);
void protobuf_put_bytes(GString *out, unsigned field, const void *bytes, size_t size);
void protobuf_put_string(GString *out, unsigned field, const char *text);

/* What is written between these two becomes a nested message or a packed field. They nest. */
size_t protobuf_begin(GString *out, unsigned field);
void protobuf_end(GString *out, size_t begun);
