/* The sum of each distinct stack, written as folded text in the order of its bytes. */
#pragma once

#include <stdio.h>

#include "base/interner.h"

struct collapse_sums;

struct collapse_sums *collapse_sums_create(void);
void collapse_sums_destroy(struct collapse_sums *sums);

/* A stack is the numbers of one name or more, innermost first. */
void collapse_sums_add(struct collapse_sums *sums, const uint32_t *stack, size_t depth, int64_t weight);

/* No name may hold a ';'. Write errors are left on the stream. */
void collapse_sums_write(struct collapse_sums *sums, const struct interner *names, FILE *out);
