/* Puts each run of an interpreter's frames in the place of the loop that executes it. See
 * include/runtime/interpreter.h for the words. */
#pragma once

#include <glib.h>

#include "include/capture_types.h"
#include "include/runtime/interpreter.h"

/* How many of a stack's words come before the interpreters' lists. */
size_t interleave_count_native(const __u64 *words, size_t count);

/* Appends the words in the order of the calls, innermost first. Of the interpreters' words there remain each
 * WORD_FUNCTION with its position, and the two tags that say where frames are missing. */
void interleave(const __u64 *words, size_t count, enum walk_end end, GArray *joined);
