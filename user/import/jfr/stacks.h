/* Turns a chunk's constants into a profile's stacks and labels, each once and only when an event uses it. */
#pragma once

#include "import/jfr/chunk.h"
#include "profile/model/profile.h"

struct jfr_stacks;

struct jfr_stacks *jfr_stacks_create(const struct jfr_chunk *chunk, struct profile *profile);
void jfr_stacks_destroy(struct jfr_stacks *stacks);
DEFINE_AUTO(jfr_stacks, jfr_stacks_destroy)

/* An event's stack, which is [lost] if it has none. With `class_on_top`, its class is the last frame. */
bool jfr_event_stack(struct jfr_stacks *stacks, const struct jfr_record *event, bool class_on_top,
                     stack_id *stack, GError **error);

/* The thread's name and ID, and under `key`, unless that is NULL, the name of `detail`: a class or a state.
 */
label_set_id jfr_event_labels(struct jfr_stacks *stacks, const struct jfr_record *event, const char *key,
                              enum jfr_role detail);

/* The name of an event's class or thread state, as shown. */
string_id jfr_event_name(struct jfr_stacks *stacks, const struct jfr_record *event, enum jfr_role role);
