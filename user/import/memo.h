/* Remembers what a piece of text was found to mean, as a run of numbers, so that a line that recurs is parsed
 * once. It keeps a 128-bit hash in place of the text, and forgets everything when it grows large. */
#pragma once

#include "base/cleanup.h"
#include "import/span.h"

struct memo;

struct memo *memo_create(void);
void memo_destroy(struct memo *memo);
DEFINE_AUTO(memo, memo_destroy)

/* NULL if the text is not known. The numbers stay until the next memo_add. */
const uint32_t *memo_find(struct memo *memo, struct span text, size_t *count);

/* Starts to load what memo_find will need, so that several such loads can overlap. */
void memo_prefetch(const struct memo *memo, struct span text);

/* Gives a meaning to the text of the last memo_find, which failed. */
void memo_add(struct memo *memo, const uint32_t *numbers, size_t count);
