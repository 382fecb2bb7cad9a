#include "export/viewer_text.h"

#include <string.h>

#include "base/text.h"
#include "export/escape.h"

void viewer_close_list(GString *text, char bracket)
{
    if (text->len && text->str[text->len - 1] == ',')
        g_string_truncate(text, text->len - 1);
    g_string_append_c(g_string_append_c(text, bracket), ',');
}

void viewer_append_member(GString *text, const char *key, const char *value)
{
    if (!value)
        return;
    g_autofree char *printable_key = text_printable(key), *printable = text_printable(value);
    escape_json(text, printable_key);
    escape_json(g_string_append_c(text, ':'), printable);
    g_string_append_c(text, ',');
}

void viewer_append_labels(GString *text, const struct profile *profile, label_set_id id)
{
    size_t count;
    const struct label *labels = profile_labels(profile, id, &count);
    g_string_append_c(text, '{');
    for (size_t i = 0; i < count; i++)
        viewer_append_member(text, profile_string(profile, labels[i].key),
                             profile_string(profile, labels[i].value));
    viewer_close_list(text, '}');
}

/* The sources are modules, so that the linter and the type checker follow them. Without their `import` lines
 * and `export` keywords they join into one script, which a page opened from disk can run. */
static void write_module(const char *source, FILE *out)
{
    while (*source) {
        size_t length = strcspn(source, "\n");
        size_t skipped = g_str_has_prefix(source, "export ") ? strlen("export ") : 0;
        if (!g_str_has_prefix(source, "import "))
            fprintf(out, "%.*s\n", (int)(length - skipped), source + skipped);
        source += length + (source[length] == '\n');
    }
}

void viewer_write_script(const char *const *modules, FILE *out)
{
    /* In a strict block, a name that two modules declare is an error and not a silent replacement. */
    fputs("\"use strict\";\n{\n", out);
    for (; *modules; modules++)
        write_module(*modules, out);
    fputs("}\n", out);
}
