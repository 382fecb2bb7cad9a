#include "export/scope.h"

#include <string.h>

#include "export/figures.h"

static void append_option(GString *text, const char *name)
{
    g_string_append_printf(text, "%s--%s", text->len ? " " : "", name);
}

static void append_value(GString *text, const char *name, const char *value)
{
    bool is_plain = *value && !value[strspn(value, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "=_-./:")];
    g_autofree char *quoted = is_plain ? g_strdup(value) : g_shell_quote(value);
    append_option(text, name);
    g_string_append_printf(text, " %s", quoted);
}

static void append_conditions(GString *text, const GPtrArray *conditions)
{
    for (guint i = 0; conditions && i < conditions->len; i++)
        append_value(text, "where", conditions->pdata[i]);
}

static void append_patterns(GString *text, const char *name, const GPtrArray *patterns)
{
    for (guint i = 0; patterns && i < patterns->len; i++)
        append_value(text, name, g_regex_get_pattern(patterns->pdata[i]));
}

static void append_offset(GString *text, const char *name, int64_t offset_ns)
{
    if (!offset_ns)
        return;
    append_option(text, name);
    figure_append_decimal(g_string_append_c(text, ' '), offset_ns, 9);
    g_string_append_c(text, 's');
}

char *scope_describe_filters(const struct export_options *options)
{
    const struct filter *filter = &options->filter;
    GString *text = g_string_new(NULL);
    append_conditions(text, options->applied_where);
    append_conditions(text, filter->where);
    append_patterns(text, "include", filter->include);
    append_patterns(text, "exclude", filter->exclude);
    if (filter->hide_idle)
        append_option(text, "hide-idle");
    if (filter->hide_kernel)
        append_option(text, "hide-kernel");
    if (filter->hide_native)
        append_option(text, "hide-native");
    append_offset(text, "from", filter->from_ns);
    append_offset(text, "to", filter->to_ns);
    return g_string_free(text, text->len == 0);
}
