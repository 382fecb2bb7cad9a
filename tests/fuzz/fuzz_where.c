/* A condition of --where, then a NUL, then a label's value. The judge is the C library's fnmatch. */
#include "fuzz.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "profile/views/where.h"

static bool fnmatch_matches(const struct condition *condition, const char *value)
{
    g_autoptr(GString) pattern = g_string_new(NULL);
    for (char *const *literal = condition->literals; *literal; literal++) {
        for (const char *at = *literal; *at; at++)
            g_string_append_c(g_string_append_c(pattern, '\\'), *at);
        g_string_append(pattern, literal[1] ? "*" : "");
    }
    return *value ? fnmatch(pattern->str, value, 0) == 0 : pattern->len == 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GString) input = g_string_new_len((const char *)data, (gssize)size);
    const char *value = input->str + MIN(strlen(input->str) + 1, size);
    AUTO(condition) condition = condition_parse(input->str, NULL);
    if (condition && condition_pattern_matches(condition, value) != fnmatch_matches(condition, value))
        abort();
    g_autofree char *text = where_exactly("key", input->str);
    AUTO(condition) exact = condition_parse(text, NULL);
    if (exact->is_negated || exact->literals[1] || !g_str_equal(exact->literals[0], input->str))
        abort();
    return 0;
}
