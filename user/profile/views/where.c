#include "profile/views/where.h"

#include <string.h>

static char **split_at_wildcards(const char *pattern)
{
    GPtrArray *literals = g_ptr_array_new();
    g_autoptr(GString) literal = g_string_new(NULL);
    while (*pattern) {
        size_t backslashes = strspn(pattern, "\\");
        bool has_star = pattern[backslashes] == '*';
        g_string_append_len(literal, pattern, (gssize)(has_star ? backslashes / 2 : backslashes));
        pattern += backslashes;
        if (has_star && backslashes % 2 == 0) {
            g_ptr_array_add(literals, g_strdup(literal->str));
            g_string_truncate(literal, 0);
            pattern++;
        } else if (*pattern) {
            g_string_append_c(literal, *pattern++);
        }
    }
    g_ptr_array_add(literals, g_strdup(literal->str));
    g_ptr_array_add(literals, NULL);
    return (char **)g_ptr_array_free(literals, FALSE);
}

struct condition *condition_parse(const char *text, GError **error)
{
    const char *equals = strchr(text, '=');
    bool is_negated = equals && equals > text && equals[-1] == '!';
    if (!equals || equals - is_negated == text) {
        error_set(error, HEARTH_ERROR_USAGE,
                  "'%s' is not a condition; write it like thread=main, thread=worker-* or thread!=main",
                  text);
        return NULL;
    }
    struct condition *condition = g_new(struct condition, 1);
    *condition = (struct condition){g_strndup(text, equals - is_negated - text), is_negated,
                                    split_at_wildcards(equals + 1)};
    return condition;
}

void condition_destroy(struct condition *condition)
{
    if (!condition)
        return;
    g_free(condition->key);
    g_strfreev(condition->literals);
    g_free(condition);
}

bool condition_pattern_matches(const struct condition *condition, const char *value)
{
    char *const *literal = condition->literals;
    if (!literal[1])
        return g_str_equal(*literal, value ? value : "");
    if (!value || !*value || !g_str_has_prefix(value, *literal))
        return false;
    value += strlen(*literal);
    /* The earliest place of each leaves the most room for the rest, so there is never a reason to go back. */
    for (literal++; literal[1]; literal++) {
        value = strstr(value, *literal);
        if (!value)
            return false;
        value += strlen(*literal);
    }
    return g_str_has_suffix(value, *literal);
}

char *where_exactly(const char *key, const char *value)
{
    GString *text = g_string_append_c(g_string_new(key), '=');
    for (size_t backslashes = 0; *value; value++) {
        for (size_t i = 0; *value == '*' && i <= backslashes; i++)
            g_string_append_c(text, '\\');
        g_string_append_c(text, *value);
        backslashes = *value == '\\' ? backslashes + 1 : 0;
    }
    return g_string_free(text, FALSE);
}

GPtrArray *where_parse(const GPtrArray *where)
{
    GPtrArray *conditions = g_ptr_array_new_with_free_func((GDestroyNotify)condition_destroy);
    for (guint i = 0; where && i < where->len; i++) {
        struct condition *condition = condition_parse(where->pdata[i], NULL);
        g_assert(condition);
        guint at = conditions->len;
        while (at && !g_str_equal(((struct condition *)conditions->pdata[at - 1])->key, condition->key))
            at--;
        g_ptr_array_insert(conditions, at ? (int)at : -1, condition);
    }
    return conditions;
}

guint where_key_end(const GPtrArray *conditions, guint start)
{
    const struct condition *first = conditions->pdata[start];
    guint end = start + 1;
    while (end < conditions->len &&
           g_str_equal(((struct condition *)conditions->pdata[end])->key, first->key))
        end++;
    return end;
}

bool where_matches(const GPtrArray *conditions, const struct profile *profile, label_set_id id)
{
    for (guint i = 0; i < conditions->len;) {
        const char *value = profile_label(profile, id, ((struct condition *)conditions->pdata[i])->key);
        bool needs_match = false, has_match = false;
        for (guint end = where_key_end(conditions, i); i < end; i++) {
            const struct condition *condition = conditions->pdata[i];
            bool matches = condition_pattern_matches(condition, value);
            if (matches && condition->is_negated)
                return false;
            needs_match |= !condition->is_negated;
            has_match |= matches;
        }
        if (needs_match && !has_match)
            return false;
    }
    return true;
}
