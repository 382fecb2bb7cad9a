/* Puts a profile together from the programs' tallies: each gets its stack, with the frames that its event
 * adds, and its labels. */
#pragma once

#include "capture/assemble/lock_join.h"
#include "capture/assemble/timeline_builder.h"
#include "capture/stacks/stack_table.h"

struct profile_builder;

/* The arguments must outlive the result, which must not outlive the namer's present dictionary. */
struct profile_builder *profile_builder_create(const struct capture_options *options,
                                               const struct event_set *event_set,
                                               const struct code_view *code, struct stack_table *stack_table,
                                               const struct profile *dictionary, struct memory_pool *pool);
void profile_builder_destroy(struct profile_builder *builder);

void profile_builder_add(struct profile_builder *builder, const struct tally *tally);
/* `identity` names its process. Its stack is in the profile that the second function gives. */
void profile_builder_add_reading(struct profile_builder *builder, const struct tally *identity,
                                 const struct reading *reading);
struct profile *profile_builder_profile(const struct profile_builder *builder);
/* Counts as lost what has a sample, but not its time or its bytes. */
void profile_builder_add_unmeasured(struct profile_builder *builder, enum event_code event,
                                    enum stack_id cause, uint64_t count);
void profile_builder_add_unsent_waits(struct profile_builder *builder, uint64_t count);

/* Takes a RECORD_WAIT, which names the waker for the parts of that wait in earlier windows. Returns how long
 * a wait must now be to be among the longest of all. */
uint64_t profile_builder_add_wait(struct profile_builder *builder, const struct tally *wait);

/* NULL if no timeline is kept. */
struct timeline_builder *profile_builder_timeline(const struct profile_builder *builder);
/* These three add no sample. The last gives a RECORD_WAKER's frames, without its names. */
label_set_id profile_builder_labels(struct profile_builder *builder, const struct tally *tally);
stack_id profile_builder_stack(struct profile_builder *builder, const struct tally *tally);
stack_id profile_builder_waker_stack(struct profile_builder *builder, uint64_t id);

struct lock_join *profile_builder_lock_join(const struct profile_builder *builder);
void profile_builder_add_lock_wait(struct profile_builder *builder, const struct tally *tally,
                                   const struct waited_lock *wait);
/* The holder's thread as a frame, and then its own. 0 if there is no room. */
stack_id profile_builder_holder_stack(struct profile_builder *builder, const struct hold_record *record,
                                      bool has_frames);

/* What was added since the last call belongs to this window. */
void profile_builder_end_window(struct profile_builder *builder, struct window window);

/* The builder can only be destroyed afterwards. */
struct profile *profile_builder_finish(struct profile_builder *builder);
