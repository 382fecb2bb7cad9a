/* Conditions on labels, as in --where. A list of them is a GPtrArray of their texts, and may be NULL.
 *
 * KEY=PATTERN keeps and KEY!=PATTERN drops: a label must match one of its key's `=` patterns, if there are
 * any, and none of its `!=` patterns. In a pattern, `*` is any run of bytes and `\*` is a star. Backslashes
 * pair up only just before a star, as systemd's names are full of them. A label that is absent or empty
 * matches only the empty pattern. */
#pragma once

#include "profile/model/profile.h"

struct condition {
    char *key;
    bool is_negated;
    char **literals; /* the texts around the wildcards, so at least one; NULL-terminated */
};

/* A bad condition is a usage error. */
struct condition *condition_parse(const char *text, GError **error);
void condition_destroy(struct condition *condition);
DEFINE_AUTO(condition, condition_destroy)

/* Whether the pattern matches, whichever the operator. `value` may be NULL. */
bool condition_pattern_matches(const struct condition *condition, const char *value);

/* The condition that only this value meets. */
char *where_exactly(const char *key, const char *value);

/* Of struct condition; those of one key are together, and the keys are in the order of their first use.
 * Each text must be one that condition_parse takes. */
GPtrArray *where_parse(const GPtrArray *where);

/* Of a parsed list: the index after the last condition with the key of the one at `start`. */
guint where_key_end(const GPtrArray *conditions, guint start);

bool where_matches(const GPtrArray *conditions, const struct profile *profile, label_set_id id);
