/* Says why conditions on labels keep nothing, and what there is to ask for instead. */
#pragma once

#include "profile/model/profile.h"

/* A lister may stop at this many. */
#define WHERE_MOST_LISTED 10000

/* Adds to `found`, a set that owns its strings, the values of `key` in the samples that meet `where`, with ""
 * for those that lack it. With a NULL key, it adds their keys. False if it could not tell. */
typedef bool label_lister(void *source, const GPtrArray *where, const char *key, GHashTable *found);

/* One short line of printable text, about the first key that leaves nothing. NULL if some sample meets
 * `where`, if there are no samples, or if that key comes after very many others. */
char *where_explain_miss(const GPtrArray *where, label_lister *list, void *source);

/* Over the profile's samples or, if it has none, over its label sets. */
char *where_explain_miss_in(const GPtrArray *where, const struct profile *profile);
