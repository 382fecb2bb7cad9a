#include "profile/model/java_name.h"

#include <stdbool.h>
#include <string.h>

#define LAMBDA "$$Lambda"

/* Class files write U+10000 and above as two surrogates of three bytes each, which is not UTF-8. */
static void append_dotted(GString *out, const char *text, size_t length, bool keeps_slash_of_address)
{
    const unsigned char *bytes = (const unsigned char *)text;
    for (size_t i = 0; i < length; i++) {
        const unsigned char *at = bytes + i;
        if (length - i >= 6 && at[0] == 0xed && at[1] >> 4 == 0xa && at[3] == 0xed && at[4] >> 4 == 0xb) {
            g_string_append_unichar(out, 0x10000 + ((at[1] & 0x0fu) << 16 | (at[2] & 0x3fu) << 10 |
                                                    (at[4] & 0x0fu) << 6 | (at[5] & 0x3fu)));
            i += 5;
        } else {
            bool is_kept = keeps_slash_of_address && i + 1 < length && g_ascii_isdigit(at[1]);
            g_string_append_c(out, *at == '/' && !is_kept ? '.' : (char)*at);
        }
    }
}

/* A hidden class ends in its address, after a "+" inside the JVM and a "/" or "." outside. A lambda's class
 * may also have a serial number. */
static size_t stable_length(const char *class_name)
{
    const char *lambda = g_strrstr(class_name, LAMBDA);
    if (lambda) {
        const char *rest = lambda + strlen(LAMBDA);
        if (strspn(rest, "$+/.x0123456789abcdef") == strlen(rest) && (!*rest || strchr("$+/.", *rest)))
            return rest - class_name;
    }
    const char *address = g_strrstr(class_name, "0x");
    bool is_hidden = address && address > class_name && strchr("+/.", address[-1]) &&
                     strspn(address + 2, "0123456789abcdef") == strlen(address + 2);
    return is_hidden ? (size_t)(address - 1 - class_name) : strlen(class_name);
}

char *java_method_name(const char *class_name, const char *method_name)
{
    GString *name = g_string_new(NULL);
    append_dotted(name, class_name, stable_length(class_name), false);
    g_string_append_c(name, '.');
    append_dotted(name, method_name, strlen(method_name), false);
    return g_string_free(name, false);
}

/* Returns where the next type begins. */
static const char *append_type(GString *out, const char *at, const char *end)
{
    static const char letters[] = "BCDFIJSZV";
    static const char *const primitives[] = {"byte", "char",  "double",  "float", "int",
                                             "long", "short", "boolean", "void"};
    size_t dimensions = 0;
    for (; at < end && *at == '['; at++)
        dimensions++;
    if (at < end && *at == 'L') {
        const char *semicolon = memchr(at, ';', (size_t)(end - at));
        append_dotted(out, at + 1, (size_t)((semicolon ? semicolon : end) - at - 1), true);
        at = semicolon ? semicolon + 1 : end;
    } else if (at < end) {
        const char *letter = memchr(letters, *at++, G_N_ELEMENTS(primitives));
        g_string_append(out, letter ? primitives[letter - letters] : "?");
    }
    while (dimensions--)
        g_string_append(out, "[]");
    return at;
}

void java_append_class(GString *out, const char *name, size_t length)
{
    if (length && name[0] == '[')
        append_type(out, name, name + length);
    else
        append_dotted(out, name, length, true);
}

char *java_parameters(const char *descriptor)
{
    if (descriptor[0] != '(')
        return g_strdup("");
    GString *text = g_string_new("(");
    for (const char *at = descriptor + 1, *end = at + strlen(at); at < end && *at != ')';) {
        if (at != descriptor + 1)
            g_string_append(text, ", ");
        at = append_type(text, at, end);
    }
    return g_string_free(g_string_append_c(text, ')'), false);
}
