/* Reads a function that only follows a chain of pointers from a variable, as rb_during_gc does. That gives
 * the variable's address in a stripped file, and offsets that depend on how Ruby was built. */
#pragma once

#include "base/reader.h"

#define MOST_CHAINED_LOADS 4

struct load_chain {
    size_t count;
    /* The first is the linker's address of the variable. Each later one counts from what the last load gave.
     */
    uint64_t offsets[MOST_CHAINED_LOADS];
};

/* `code` lies at `address`. The count is 0 if the function does anything else, such as make a call. */
struct load_chain load_chain_decode(uint16_t machine, struct reader code, uint64_t address);
