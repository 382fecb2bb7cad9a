/* Puts a profile's timeline together from the programs' turns and ticks, and from a runtime's pauses. */
#pragma once

#include "capture/rings/inbox.h"

struct profile_builder;
struct timeline_builder;

/* The timeline is that of the builder's profile. */
struct timeline_builder *timeline_builder_create(struct profile_builder *builder);
void timeline_builder_destroy(struct timeline_builder *timeline);

/* All below do nothing with NULL. */

/* `unix_offset_ns` turns the monotonic clock into Unix time. */
void timeline_builder_start(struct timeline_builder *timeline, int64_t unix_offset_ns);

/* Takes a RECORD_TURN, a RECORD_TICK or a RECORD_WAKING_THREAD. The first two wait for their stacks. */
void timeline_builder_add_record(struct timeline_builder *timeline, const struct record *record);
/* Whether so many wait that a drain is due. */
bool timeline_builder_is_crowded(const struct timeline_builder *timeline);
/* Takes over an array of struct kept_stretch, in place of the last. With NULL that one stays. */
void timeline_builder_keep(struct timeline_builder *timeline, GArray *stretches);
/* The stacks of all that happened up to `until_ns` have come. */
void timeline_builder_settle(struct timeline_builder *timeline, int64_t until_ns);

/* `labels` name the process, and `start_ns` is monotonic. */
void timeline_builder_add_pause(struct timeline_builder *timeline, label_set_id labels, stack_id stack,
                                int64_t start_ns, int64_t duration_ns);
void timeline_builder_add_losses(struct timeline_builder *timeline, uint64_t long_turns, uint64_t ticks);

/* Brings it within its bounds. */
void timeline_builder_finish(struct timeline_builder *timeline);
