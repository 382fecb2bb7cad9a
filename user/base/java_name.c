#include "base/java_name.h"

#include <string.h>

static void append_dotted(GString *out, const char *name, const char *end)
{
    for (; name < end; name++) {
        gboolean before_address = name + 1 < end && g_ascii_isdigit(name[1]);
        g_string_append_c(out, *name == '/' && !before_address ? '.' : *name);
    }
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
        append_dotted(out, at + 1, semicolon ? semicolon : end);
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
    else if (length)
        append_dotted(out, name, name + length);
}

void java_append_parameters(GString *out, const char *descriptor, size_t length)
{
    if (!length || descriptor[0] != '(')
        return;
    g_string_append_c(out, '(');
    for (const char *at = descriptor + 1, *end = descriptor + length; at < end && *at != ')';) {
        if (at != descriptor + 1)
            g_string_append(out, ", ");
        at = append_type(out, at, end);
    }
    g_string_append_c(out, ')');
}
