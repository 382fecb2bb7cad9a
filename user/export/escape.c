#include "export/escape.h"

#include <stdbool.h>
#include <string.h>

#include "base/text.h"

void escape_markup(GString *out, const char *text)
{
    /* The last is the first byte of U+FFFE and U+FFFF, which XML forbids. */
    static const char special[] = "&<>\"\xef";
    for (const char *plain = text; *plain;) {
        text += strcspn(text, special);
        bool is_forbidden = g_str_has_prefix(text, "\xef\xbf\xbe") || g_str_has_prefix(text, "\xef\xbf\xbf");
        if (*text == '\xef' && !is_forbidden) {
            text++;
            continue;
        }
        text_append_printable(out, plain, text - plain);
        if (is_forbidden)
            g_string_append_printf(out, "\\u%04x", g_utf8_get_char(text));
        else if (*text)
            g_string_append(out, *text == '&'   ? "&amp;"
                                 : *text == '<' ? "&lt;"
                                 : *text == '>' ? "&gt;"
                                                : "&quot;");
        plain = text += is_forbidden ? 3 : *text != '\0';
    }
}

void escape_json(GString *out, const char *text)
{
    g_string_append_c(out, '"');
    while (*text) {
        gunichar c = (unsigned char)*text < 0x80 ? (gunichar)*text : g_utf8_get_char_validated(text, -1);
        if (c > 0x10ffff) {
            g_string_append_printf(out, "\\\\x%02x", (unsigned char)*text++);
            continue;
        }
        if (c == '"' || c == '\\')
            g_string_append_c(g_string_append_c(out, '\\'), (char)c);
        else if (c < ' ' || c == '<' || (c >= 0x7f && c < 0xa0) || (c >= 0x2028 && c <= 0x2069))
            g_string_append_printf(out, "\\u%04x", c);
        else
            g_string_append_unichar(out, c);
        text = g_utf8_next_char(text);
    }
    g_string_append_c(out, '"');
}
