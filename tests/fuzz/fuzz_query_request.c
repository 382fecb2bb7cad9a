/* The parameters of a request to the agent or to `hearth serve`: a NAME=VALUE on each line. */
#include "fuzz.h"

#include <stdlib.h>
#include <string.h>

#include "agent/routes/query_request.h"
#include "profile/views/where.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GString) input = g_string_new_len((const char *)data, (gssize)size);
    g_auto(GStrv) lines = g_strsplit(input->str, "\n", -1);
    size_t count = g_strv_length(lines);
    g_autofree struct http_parameter *parameters = g_new(struct http_parameter, count);
    for (size_t i = 0; i < count; i++) {
        char *equals = strchrnul(lines[i], '=');
        parameters[i] = (struct http_parameter){.name = lines[i], .value = *equals ? equals + 1 : ""};
        *equals = '\0';
    }
    g_autoptr(GError) error = NULL;
    AUTO(query_request)
    asked = query_request_parse(&(struct http_request){.parameters = parameters, .parameter_count = count},
                                &error);
    if (!asked == !error)
        abort();
    /* These abort on a condition that should have been refused. */
    if (asked) {
        g_ptr_array_unref(where_parse(asked->selection.where));
        g_ptr_array_unref(where_parse(asked->baseline.where));
    }
    return 0;
}
