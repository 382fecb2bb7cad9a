#include "export/svg_label.h"

#include <glib.h>
#include <stdbool.h>
#include <string.h>

/* Where the parts of `java.util.HashMap.put(Object)` begin: at `HashMap.`, `put` and `(Object)`. */
struct name_parts {
    const char *owner, *method, *rest;
};

static const char *without_package(const char *name)
{
    const char *rest = name;
    while (g_ascii_islower(*rest)) {
        rest += strspn(rest, G_CSET_a_2_z G_CSET_DIGITS "_");
        if (*rest != '.' && *rest != '/')
            return name;
        rest++;
    }
    return g_ascii_isupper(*rest) ? rest : name;
}

static struct name_parts split_name(const char *name)
{
    const char *owner = without_package(name), *method = owner, *at = owner;
    for (long depth = 0; *at && !(depth == 0 && at > method && *at == '('); at++) {
        depth += (strchr("(<[", *at) != NULL) - (strchr(")>]", *at) != NULL);
        bool separates = *at == '.' || *at == '#' || (*at == ':' && at > owner && at[-1] == ':');
        if (depth == 0 && separates && at[1] && !g_ascii_isdigit(at[1]))
            method = at + 1;
    }
    return (struct name_parts){owner, method, at};
}

/* The first characters of the text, an ellipsis, and the tail. */
static char *cut(const char *text, long kept, const char *tail, long tail_bytes)
{
    GString *label = g_string_new_len(text, g_utf8_offset_to_pointer(text, kept) - text);
    return g_string_free(g_string_append_len(g_string_append(label, "…"), tail, tail_bytes), FALSE);
}

char *svg_label_fit(const char *name, long room)
{
    if (g_utf8_strlen(name, -1) <= room)
        return g_strdup(name);
    struct name_parts parts = split_name(name);
    if (g_utf8_strlen(parts.owner, -1) <= room)
        return g_strdup(parts.owner);
    long owner = g_utf8_pointer_to_offset(parts.owner, parts.method);
    long method = g_utf8_pointer_to_offset(parts.method, parts.rest);
    if (owner + method < room)
        return cut(parts.owner, room - 1, "", 0);
    if (method < room)
        return cut(parts.owner, room - 1 - method, parts.method, parts.rest - parts.method);
    return cut(parts.method, room - 1, "", 0);
}
