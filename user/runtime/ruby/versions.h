/* What differs between Ruby's versions. */
#pragma once

#include <stdbool.h>

#include "include/runtime/ruby/layout.h"

#define RUBY_KNOWN_VERSIONS "3.1 to 4.0"

struct ruby_version {
    struct ruby_layout layout; /* but for what is found in the file */
    __u64
        first_symbols_word; /* what ruby_global_symbols begins with in the file: the count of built-in IDs */
};

/* NULL for a version that is not known. */
const struct ruby_version *ruby_find_version(unsigned major, unsigned minor);
