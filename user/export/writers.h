/* The writers behind the table of formats in export/export.c, one a file. */
#pragma once

#include "export/export.h"

bool folded_write(const struct export_request *request, FILE *out, GError **error);
bool top_table_write(const struct export_request *request, FILE *out, GError **error);
bool line_table_write(const struct export_request *request, FILE *out, GError **error);
bool waiters_write(const struct export_request *request, FILE *out, GError **error);
bool waits_write(const struct export_request *request, FILE *out, GError **error);
bool trace_write(const struct export_request *request, FILE *out, GError **error);
bool svg_write(const struct export_request *request, FILE *out, GError **error);
bool html_write(const struct export_request *request, FILE *out, GError **error);
bool viewer_data_write(const struct export_request *request, FILE *out, GError **error);

/* Writers gather text in a GString, and pass it on once it has grown this large and at their end. */
#define WRITER_CHUNK_BYTES 65536

static inline void writer_flush(GString *text, FILE *out)
{
    fwrite(text->str, 1, text->len, out);
    g_string_truncate(text, 0);
}

static inline void writer_flush_if_large(GString *text, FILE *out)
{
    if (text->len >= WRITER_CHUNK_BYTES)
        writer_flush(text, out);
}
