/* The keys of the labels that hearth itself gives, which no program's label may have. */
#pragma once

#include <stdbool.h>

/* Also for what back ends call them, with underscores in place of punctuation. */
bool label_key_is_own(const char *key);
