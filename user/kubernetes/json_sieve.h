/* Reads JSON of any length in bounded memory. As bytes arrive, the members that nobody wants are dropped, and
 * what is left of each document is parsed and handed over. The objects in a document's `items` are handed
 * over one by one, before the rest of it. */
#pragma once

#include <jansson.h>

#include "base/cleanup.h"
#include "base/error.h"

struct json_sieve;

/* `value` is NULL if what is left of it is too large. Failing ends the reading. */
typedef bool json_receiver(void *data, const json_t *value, bool is_item, GError **error);

/* `members` has the names to keep, at any depth, and must outlive the result. */
struct json_sieve *json_sieve_create(const char *const *members, json_receiver *receive, void *data);
void json_sieve_destroy(struct json_sieve *sieve);
DEFINE_AUTO(json_sieve, json_sieve_destroy)

/* After a failure the sieve is of no more use. */
bool json_sieve_feed(struct json_sieve *sieve, const char *bytes, size_t size, GError **error);
/* Fails if the input has ended within a document. */
bool json_sieve_finish(const struct json_sieve *sieve, GError **error);
