/* The lines of a perf map: START SIZE NAME, with the numbers in hexadecimal. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct perf_map_line {
    uint64_t start;
    uint64_t end;
    const char *name; /* within the text, and not ended by a NUL */
    size_t name_length;
};

/* Moves `*text` past the next sound line. False when none is left that has its line break. */
bool perf_map_next_line(const char **text, const char *end, struct perf_map_line *line);
