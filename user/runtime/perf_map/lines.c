#include "runtime/perf_map/lines.h"

#include <glib.h>
#include <string.h>

#define MAX_NAME_BYTES 8192

/* The line break that follows stops every loop here. */
static bool read_field(const char **cursor, uint64_t *value)
{
    const char *at = *cursor;
    if (at[0] == '0' && (at[1] == 'x' || at[1] == 'X'))
        at += 2;
    const char *digits = at;
    uint64_t number = 0;
    for (; g_ascii_isxdigit(*at); at++) {
        if (number >> 60)
            return false;
        number = number << 4 | (uint64_t)(*at <= '9' ? *at - '0' : (*at | ('a' - 'A')) - 'a' + 10);
    }
    if (at == digits || (*at != ' ' && *at != '\t'))
        return false;
    while (*at == ' ' || *at == '\t')
        at++;
    *cursor = at;
    *value = number;
    return true;
}

bool perf_map_next_line(const char **text, const char *end, struct perf_map_line *line)
{
    for (const char *line_end; (line_end = memchr(*text, '\n', (size_t)(end - *text)));) {
        const char *at = *text;
        uint64_t size = 0;
        *text = line_end + 1;
        if (!read_field(&at, &line->start) || !read_field(&at, &size) || size == 0 ||
            __builtin_add_overflow(line->start, size, &line->end))
            continue;
        if (line_end[-1] == '\r')
            line_end--;
        line->name = at;
        line->name_length = strnlen(at, MIN((size_t)(line_end - at), MAX_NAME_BYTES));
        if (line->name_length > 0)
            return true;
    }
    return false;
}
