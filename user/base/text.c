#include "base/text.h"

#include <stdbool.h>
#include <string.h>

static bool steers_display(gunichar c)
{
    return (c >= 0x80 && c < 0xa0) || (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
}

void text_append_printable(GString *out, const char *text, gssize length)
{
    const char *end = text + (length < 0 ? strlen(text) : (size_t)length);
    while (text < end) {
        const char *plain = text;
        while (text < end && *text >= ' ' && *text <= '~')
            text++;
        g_string_append_len(out, plain, text - plain);
        if (text == end)
            break;
        gunichar c = g_utf8_get_char_validated(text, end - text);
        if (c < 0x80 || c > 0x10ffff) {
            g_string_append_printf(out, "\\x%02x", (unsigned char)*text++);
            continue;
        }
        if (steers_display(c))
            g_string_append_printf(out, "\\u%04x", c);
        else
            g_string_append_unichar(out, c);
        text = g_utf8_next_char(text);
    }
}

char *text_printable(const char *text)
{
    GString *out = g_string_new(NULL);
    text_append_printable(out, text, -1);
    return g_string_free(out, FALSE);
}
