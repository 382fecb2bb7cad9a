#include "process/variable_search.h"

#include <stdint.h>
#include <string.h>

bool variable_search_feed(struct variable_search *search, const char *bytes, size_t size)
{
    for (const char *at = bytes; at < bytes + size; at++) {
        if (search->matched == SIZE_MAX) {
            at = memchr(at, 0, (size_t)(bytes + size - at));
            if (!at)
                break;
            search->matched = 0;
        } else if (search->prefix[search->matched]) {
            search->matched = *at == search->prefix[search->matched] ? search->matched + 1
                              : *at                                  ? SIZE_MAX
                                                                     : 0;
        } else if (*at && search->value->len < search->max_bytes) {
            g_string_append_c(search->value, *at);
        } else {
            return true;
        }
    }
    return false;
}
