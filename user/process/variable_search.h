/* Finds one variable in an environment that comes in pieces, and copies nothing of the others. */
#pragma once

#include <glib.h>
#include <stdbool.h>

struct variable_search {
    const char *prefix; /* NAME= */
    GString *value;
    size_t max_bytes;
    size_t matched; /* how much of the prefix the present entry has begun with; SIZE_MAX once it differs */
};

/* True once the value is whole, or goes on beyond `max_bytes`. */
bool variable_search_feed(struct variable_search *search, const char *bytes, size_t size);
