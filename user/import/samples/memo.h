/* Remembers what a piece of text was found to mean, as a run of numbers, so that a line that recurs is parsed
 * once. It keeps a 128-bit hash in place of the text. */
#pragma once

#include "base/cleanup.h"
#include "import/source/substring.h"

struct memo;

struct memo_key {
    uint64_t low, high;
};

/* It forgets everything when it grows large. */
struct memo *memo_create(void);
struct memo *memo_create_unbounded(void);
void memo_destroy(struct memo *memo);
DEFINE_AUTO(memo, memo_destroy)

struct memo_key memo_key_of(struct substring text);

/* For a text whose meaning depends on where it stands. A prefetch serves every context of its key. */
static inline struct memo_key memo_key_in(struct memo_key key, unsigned context)
{
    return (struct memo_key){key.low, key.high ^ context};
}

/* NULL if the text is not known. The numbers stay until the next memo_add. */
const uint32_t *memo_find_key(struct memo *memo, struct memo_key key, size_t *count);

static inline const uint32_t *memo_find(struct memo *memo, struct substring text, size_t *count)
{
    return memo_find_key(memo, memo_key_of(text), count);
}

/* Gives a meaning to the text of the last find, which failed. */
void memo_add(struct memo *memo, const uint32_t *numbers, size_t count);

/* A find loads from two places, the second only for several numbers. These start the loads early, so that
 * those of several keys overlap. The second waits for the first. */
void memo_prefetch(const struct memo *memo, struct memo_key key);
void memo_prefetch_numbers(const struct memo *memo, struct memo_key key);
