/* Whether the code in a process's memory is what a file holds. */
#pragma once

#include "process/address_space.h"

/* Bytes that were read from the process earlier. */
struct code_sample {
    uint64_t address;
    const void *bytes;
    size_t size;
};

/* Counts of bytes. A zero in memory counts as neither: the page may be a copy that is still being filled. Nor
 * does a breakpoint. */
struct likeness {
    size_t same;
    size_t different;
};

/* Compares the mapping's file, which is open, with `sample` if that is not NULL, and with pages from all over
 * the mapping if `pid` is not 0. */
struct likeness code_likeness(const struct mapping *mapping, pid_t pid, const struct code_sample *sample);
