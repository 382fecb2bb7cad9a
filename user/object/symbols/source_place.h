/* What DWARF and Go's table both say of an instruction: a chain of functions, each inlined into the next. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define MAX_SOURCE_PLACES 128

/* The strings belong to the table that gave them. */
struct source_place {
    const char *function; /* perhaps mangled; NULL when not known */
    const char *file;     /* or NULL */
    uint32_t line;
};

/* Innermost first; the last is the function that was really called. */
struct source_places {
    struct source_place places[MAX_SOURCE_PLACES];
    size_t count;
};
