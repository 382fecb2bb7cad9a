/* The layouts of the versions of V8 that Node has shipped. */
#pragma once

#include <stdbool.h>

#include "include/runtime/v8/layout.h"

#define V8_KNOWN_NODES "18, 20, 22 and 24"

/* False for a version that is not known. The members that depend on the file are left 0. */
bool v8_find_layout(unsigned major, unsigned minor, struct v8_layout *layout);
