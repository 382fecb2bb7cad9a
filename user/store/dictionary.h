/* The dictionary keeps each string, frame, stack and label set once, under an ID. An entry other than a
 * string is a list of varints: a stack's frames, a label set's keys and values, or a frame's five strings
 * followed by its address, line, kind and flags. ID 0 is the empty entry, and is not stored. */
#pragma once

#include "profile/model/profile.h"
#include "store/database.h"
#include "store/id_map.h"

/* An entry refers only to a table later in this order. */
enum dictionary_table {
    DICTIONARY_STACKS,
    DICTIONARY_LABEL_SETS,
    DICTIONARY_FRAMES,
    DICTIONARY_STRINGS,
    DICTIONARY_TABLES,
};

/* Gives IDs to the things of a profile, within a transaction. It remembers recent ones in fixed memory. */
struct dictionary;

struct dictionary *dictionary_create(struct database *database);
void dictionary_destroy(struct dictionary *dictionary);

/* Names the profile that the next two take their numbers from. */
void dictionary_use_profile(struct dictionary *dictionary, const struct profile *profile);

/* New entries are taken from `*room_bytes`. If one does not fit, the result is DICTIONARY_NO_ROOM. These may
 * commit what the transaction has done so far: see database_ease_log. */
#define DICTIONARY_NO_ROOM UINT64_MAX
uint64_t dictionary_add_stack(struct dictionary *dictionary, stack_id stack, int64_t *room_bytes);
/* In the order of profile_labels. A value may be DICTIONARY_OTHER, which stands for STORE_OTHER. */
#define DICTIONARY_OTHER UINT32_MAX
uint64_t dictionary_add_labels(struct dictionary *dictionary, const struct label *labels, size_t count,
                               int64_t *room_bytes);
/* A stack of one marker, STORE_OTHER. */
uint64_t dictionary_add_other_stack(struct dictionary *dictionary);

int64_t dictionary_label_set_count(struct dictionary *dictionary);

/* After a transaction that was rolled back, whose IDs are void. */
void dictionary_forget(struct dictionary *dictionary);

/* Given the marks of the stacks and label sets in use, deletes all that they do not lead to. Clears the
 * marks.
 */
void dictionary_sweep(struct dictionary *dictionary, struct id_map marks[DICTIONARY_TABLES]);

/* What is stored beside an entry, to find it by. */
int32_t dictionary_hash(enum dictionary_table table, const void *bytes, size_t size);

/* Rows of (id, data, hash), in order, from `id` on. */
sqlite3_stmt *dictionary_scan(struct database *database, enum dictionary_table table, uint64_t id);
