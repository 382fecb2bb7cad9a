/* What differs between CPython's versions and builds. */
#pragma once

#include <stdbool.h>

#include "include/runtime/cpython/layout.h"

#define CPYTHON_OLDEST_MINOR 8
#define CPYTHON_NEWEST_MINOR 14

/* `interpreters_head` is left as an offset in _PyRuntime. False for a version that is not known. */
bool cpython_find_layout(unsigned minor_version, bool is_free_threaded, struct cpython_layout *layout);
