#include "export/lines/source_text.h"

#include <string.h>

#include "base/text.h"

#define UTF8_MARK "\xef\xbb\xbf"
#define TAB_COLUMNS 4

struct source_text {
    char *bytes;
    const char *start; /* after any byte order mark */
    uint32_t line_count;
    /* The line last asked for. Lines are mostly read in order, so that takes the place of an index. */
    const char *cursor;
    uint32_t cursor_number;
};

static char *from_utf16(const char *bytes, size_t size)
{
    bool is_big_endian = bytes[0] == '\xfe';
    size_t count = size / 2;
    g_autofree gunichar2 *units = g_memdup2(bytes, size);
    for (size_t i = 0; i < count; i++) {
        units[i] = is_big_endian ? GUINT16_FROM_BE(units[i]) : GUINT16_FROM_LE(units[i]);
        if (!units[i])
            return NULL;
    }
    return g_utf16_to_utf8(units, (glong)count, NULL, NULL, NULL);
}

static char *decode(const char *bytes, size_t size)
{
    if (size >= 2 && (memcmp(bytes, "\xff\xfe", 2) == 0 || memcmp(bytes, "\xfe\xff", 2) == 0))
        return from_utf16(bytes, size);
    if (!size)
        return g_strdup("");
    return memchr(bytes, '\0', size) ? NULL : g_strndup(bytes, size);
}

static const char *next_line(const char *line)
{
    line += strcspn(line, "\r\n");
    line += *line == '\r';
    return line + (*line == '\n');
}

struct source_text *source_text_create(const char *bytes, size_t size)
{
    char *decoded = decode(bytes, size);
    if (!decoded)
        return NULL;
    const char *start = decoded + (strncmp(decoded, UTF8_MARK, strlen(UTF8_MARK)) ? 0 : strlen(UTF8_MARK));
    struct source_text *text = g_new(struct source_text, 1);
    *text = (struct source_text){decoded, start, .cursor = start, .cursor_number = 1};
    for (const char *line = start; *line; line = next_line(line))
        text->line_count++;
    return text;
}

void source_text_destroy(struct source_text *text)
{
    if (text)
        g_free(text->bytes);
    g_free(text);
}

uint32_t source_text_line_count(const struct source_text *text)
{
    return text->line_count;
}

char *source_text_line(struct source_text *text, uint32_t number)
{
    if (number < text->cursor_number) {
        text->cursor = text->start;
        text->cursor_number = 1;
    }
    for (; text->cursor_number < number && *text->cursor; text->cursor_number++)
        text->cursor = next_line(text->cursor);
    const char *at = text->cursor, *end = at + strcspn(at, "\r\n");
    while (end > at && g_ascii_isspace(end[-1]))
        end--;
    GString *line = g_string_new(NULL);
    for (unsigned column = 0; at < end && column < SOURCE_LINE_CHARACTERS; column++) {
        bool is_character = g_utf8_get_char_validated(at, end - at) <= 0x10ffff;
        const char *next = is_character ? g_utf8_next_char(at) : at + 1;
        bool is_within_tab = *at == '\t' && (column + 1) % TAB_COLUMNS != 0;
        text_append_printable(line, *at == '\t' ? " " : at, next - at);
        at = is_within_tab ? at : next;
    }
    return g_string_free(g_string_append(line, at < end ? "…" : ""), FALSE);
}

static bool is_in_word(char byte)
{
    return g_ascii_isalnum(byte) || byte == '_';
}

bool source_text_has_word(const struct source_text *text, const char *word)
{
    size_t length = strlen(word);
    for (const char *at = text->start; length && (at = strstr(at, word)); at += length) {
        if ((at == text->start || !is_in_word(at[-1])) && !is_in_word(at[length]))
            return true;
    }
    return false;
}
