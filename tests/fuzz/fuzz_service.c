/* Words that each end in a NUL, taken as a process's command line and as its environment. */
#include "fuzz.h"

#include <stdlib.h>
#include <string.h>

#include "process/service.h"
#include "process/variable_search.h"

#define MAX_VALUE_BYTES 16

static void check_search(const GString *input, size_t piece_bytes, const char *expected)
{
    g_autoptr(GString) value = g_string_new(NULL);
    struct variable_search search = {"NAME=", value, .max_bytes = MAX_VALUE_BYTES};
    bool is_found = false;
    for (size_t at = 0; !is_found && at < input->len; at += piece_bytes)
        is_found = variable_search_feed(&search, input->str + at, MIN(piece_bytes, input->len - at));
    g_autofree char *start = g_strndup(expected ? expected : "", MAX_VALUE_BYTES);
    if (is_found != (expected != NULL) || !g_str_equal(value->str, start))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GString) input = g_string_append_c(g_string_new_len((const char *)data, (gssize)size), 0);
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    for (size_t at = 0; at < input->len; at += strlen(input->str + at) + 1)
        g_strv_builder_add(builder, input->str + at);
    g_auto(GStrv) words = g_strv_builder_end(builder);
    g_autofree char *name = service_name(words, "process");
    if (!*name)
        abort();
    check_search(input, input->len, g_environ_getenv(words, "NAME"));
    check_search(input, 3, g_environ_getenv(words, "NAME"));
    return 0;
}
