/* Tells folded text by its first lines, for format.c and for the writer, which must not write what would be
 * taken for something else. */
#pragma once

#include "import/source/substring.h"

/* Whether all lines are stacks. Names can then imitate another format's mark without harm. */
bool folded_is_certain(struct substring head);

/* Whether a file that begins so is read as folded text, and with the right number of values. */
bool folded_is_read_back(struct substring head, bool is_difference);
