/* A source file's bytes as lines of printable text (base/text.h). */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/cleanup.h"

struct source_text;

/* Takes UTF-8, UTF-16 with a byte order mark, or any encoding that extends ASCII, whose other bytes then read
 * \xNN. NULL for a binary file. */
struct source_text *source_text_create(const char *bytes, size_t size);
void source_text_destroy(struct source_text *text);
DEFINE_AUTO(source_text, source_text_destroy)

/* A line ends in LF, CRLF or CR. */
uint32_t source_text_line_count(const struct source_text *text);

/* Lines count from 1. Tabs become spaces, and a line is cut after SOURCE_LINE_CHARACTERS. For g_free. */
#define SOURCE_LINE_CHARACTERS 240
char *source_text_line(struct source_text *text, uint32_t number);

/* With no letter, digit or underscore of ASCII on either side. */
bool source_text_has_word(const struct source_text *text, const char *word);
