/* Keeps each distinct run of bytes once, and numbers them from 0 in order of arrival. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/cleanup.h"

struct interner;

struct interner *interner_create(void);
void interner_destroy(struct interner *interner);
DEFINE_AUTO(interner, interner_destroy)

/* The number of these bytes; it equals the former count when they are new. */
uint32_t interner_add(struct interner *interner, const void *bytes, size_t size);
/* For bytes that the caller knows to be new. It leaves the hashing to the next interner_add, which may never
 * come; until then interner_find must not be called. If they are not new, they have two numbers. */
uint32_t interner_append(struct interner *interner, const void *bytes, size_t size);
bool interner_find(const struct interner *interner, const void *bytes, size_t size, uint32_t *number);

/* The bytes are aligned to 8, followed by a NUL, and stay where they are. `size` may be NULL. */
const void *interner_get(const struct interner *interner, uint32_t number, size_t *size);
uint32_t interner_count(const struct interner *interner);
size_t interner_memory_bytes(const struct interner *interner);
